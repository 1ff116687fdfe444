"""The tests that open what mitrace made in a browser. Each runs in Chromium and in Firefox."""
