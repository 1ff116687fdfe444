// A front end on port 8080, or with the argument "backend" what it calls, on 8081.
const http = require("http");

function recomputePrices() {
  for (let sum = 0; ; sum += Math.sqrt(sum + 1));
}

function front(request, response) {
  if (request.url === "/spin") recomputePrices();
  http.get({ host: "127.0.0.1", port: 8081, path: request.url }, (answer) => answer.pipe(response));
}

function backend(request, response) {
  setTimeout(() => response.end("ok"), Number(request.url.slice(1)));
}

const isBackend = process.argv[2] === "backend";
http
  .createServer(isBackend ? backend : front)
  .listen(isBackend ? 8081 : 8080, "127.0.0.1", () => console.log("ready"));
