package shop;

import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.ReentrantLock;

/** Threads queue for two locks, and it says for how long. With `idle`, 1,000 wait for work. */
public class Queues {
    static final ReentrantLock HEAVY = new ReentrantLock(true), LIGHT = new ReentrantLock(true);
    static final AtomicLong HEAVY_NS = new AtomicLong(), LIGHT_NS = new AtomicLong();

    static void hold(ReentrantLock lock, AtomicLong waitedNs, long startNs) throws Exception {
        waitedNs.addAndGet(System.nanoTime() - startNs);
        Thread.sleep(10);
        lock.unlock();
    }

    static void heavy(long startNs) throws Exception {
        HEAVY.lock();
        hold(HEAVY, HEAVY_NS, startNs);
    }

    static void light(long startNs) throws Exception {
        LIGHT.lock();
        hold(LIGHT, LIGHT_NS, startNs);
    }

    public static void main(String[] arguments) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(arguments[0].equals("idle") ? 1000 : 6);
        ((ThreadPoolExecutor) pool).prestartAllCoreThreads();
        System.out.println("ready");
        System.in.read();
        long stopNs = System.nanoTime() + 6_000_000_000L;
        for (int at = 0; at < 6; at++) {
            boolean isHeavy = at < 4;
            pool.submit(() -> {
                for (long nowNs; (nowNs = System.nanoTime()) < stopNs; ) {
                    if (isHeavy) heavy(nowNs);
                    else light(nowNs);
                }
                return null;
            });
        }
        pool.shutdown();
        pool.awaitTermination(1, TimeUnit.MINUTES);
        System.out.println("{\"heavy\": " + HEAVY_NS + ", \"light\": " + LIGHT_NS + "}");
        Thread.sleep(60_000);
    }
}
