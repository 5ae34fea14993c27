import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntConsumer;

/**
 * The runner for the JDK's ThreadPoolExecutor and ScheduledThreadPoolExecutor.
 *
 * A call across JNI costs more than the JDK spends on a task, so the workloads of bench/scenarios are written again
 * here, with the same loads and the same ledger. Each runs hot before it is timed. CPU is that of the threads that
 * submit and run tasks: the compiler's and the collector's are left out, in the JDK's favour.
 */
public final class Jdk {
    private static final long WARM_UP_NS = 250_000_000;
    private static final long FAR_NS = 600_000_000_000L;
    private static final int TREE_TASKS = 8192;
    private static final int GRANULE = 64;

    private enum Shape { FIXED, MIXED, HEAVY_TAILED, BLOCKING }

    private interface Pass {
        void run(long count) throws Exception;
    }

    /** A worker, with its account in the ledger in the middle of an array that pads it. */
    private static final class Worker extends Thread {
        static final int COUNT = 16;
        static final int SUM = 17;
        final AtomicLongArray account = new AtomicLongArray(34);
        long computed;

        Worker(Runnable body) {
            super(body);
            WORKERS.add(this);
        }
    }

    private static final List<Worker> WORKERS = new CopyOnWriteArrayList<>();
    private static final AtomicLongArray PRODUCER_CPU_NS = new AtomicLongArray(1);
    private static long settledCount;
    private static long settledSum;

    private static int producers;
    private static Shape shape;
    private static long taskNs;
    private static long taskSteps;
    private static long gapNs;
    private static boolean naps;
    private static int burst;
    private static boolean equalDelays;
    private static long budgetNs;
    private static ThreadPoolExecutor pool;
    private static long churned;

    private static long scramble(long seed) {
        long value = (seed + 1) * 0x9e3779b97f4a7c15L;
        value = (value ^ (value >>> 32)) * 0xd6e8feb86659fd93L;
        return value ^ (value >>> 32);
    }

    private static long randomGapNs(long index, long meanNs) {
        return (long) (-Math.log(((scramble(~index) >>> 11) + 1) * 0x1p-53) * meanNs);
    }

    private static void enter(long id) {
        AtomicLongArray account = ((Worker) Thread.currentThread()).account;
        account.setPlain(Worker.SUM, account.getPlain(Worker.SUM) + scramble(id));
        account.setRelease(Worker.COUNT, account.getPlain(Worker.COUNT) + 1);
    }

    private static long total(int column) {
        long sum = 0;
        for (Worker worker : WORKERS) {
            sum += worker.account.get(column);
        }
        return sum;
    }

    private static void await(long count) {
        long startNs = System.nanoTime();
        while (total(Worker.COUNT) - settledCount < count) {
            LockSupport.parkNanos(100_000 + (System.nanoTime() - startNs) / 256);
        }
    }

    private static void settle(long count) {
        settledCount += count;
        for (long id = 0; id < count; id++) {
            settledSum += scramble(id);
        }
        if (total(Worker.COUNT) != settledCount || total(Worker.SUM) != settledSum) {
            throw new IllegalStateException("a task was lost or ran twice");
        }
    }

    private static void sleepUntil(long deadlineNs) {
        for (long leftNs; (leftNs = deadlineNs - System.nanoTime()) > 0;) {
            LockSupport.parkNanos(leftNs);
        }
    }

    private static void work(long id) {
        if (shape == Shape.BLOCKING) {
            sleepUntil(System.nanoTime() + taskNs);
        } else if (taskSteps > 0) {
            long steps = switch (shape) {
                case MIXED -> Long.remainderUnsigned(scramble(id), 10) == 0 ? taskSteps * 100 : taskSteps;
                case HEAVY_TAILED -> taskSteps * 1024 / (1 + (scramble(id) & 1023));
                default -> taskSteps;
            };
            long value = steps;
            for (int step = 0; step < (int) steps; step++) {
                value = scramble(value);
            }
            ((Worker) Thread.currentThread()).computed = value;
        }
        enter(id);
    }

    private static long ownCpuNs() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }

    private static long cpuNs(boolean withCaller) {
        long sum = PRODUCER_CPU_NS.get(0) + (withCaller ? ownCpuNs() : 0);
        for (Worker worker : WORKERS) {
            sum += ManagementFactory.getThreadMXBean().getThreadCpuTime(worker.getId());
        }
        return sum;
    }

    private record Stopwatch(boolean withCaller, long startCpuNs, long startNs) {
        Stopwatch(boolean withCaller) {
            this(withCaller, cpuNs(withCaller), System.nanoTime());
        }

        /** Reports the CPU used since the start, and returns the time. */
        long stop() {
            long wallNs = System.nanoTime() - startNs;
            long usedNs = cpuNs(withCaller) - startCpuNs;
            report("cpu_percent", 100.0 * usedNs / wallNs);
            return wallNs;
        }
    }

    private static void report(String figure, double value) {
        System.out.println("figure " + figure + " " + value);
    }

    /** Waits for the compiler to fall quiet, so that it does not take a CPU from the measurement. */
    private static void awaitCompiler() {
        for (long before = -1, spent; (spent = ManagementFactory.getCompilationMXBean().getTotalCompilationTime())
                != before; before = spent) {
            sleepUntil(System.nanoTime() + 30_000_000);
        }
    }

    private static void reportPercentiles(long[] samplesNs) {
        Arrays.sort(samplesNs);
        for (String percent : List.of("10", "25", "50", "75", "90", "95", "99", "99.9")) {
            report("p" + percent + "_ns", samplesNs[(int) (samplesNs.length * Double.parseDouble(percent) / 100)]);
        }
        report("max_ns", samplesNs[samplesNs.length - 1]);
        report("samples", samplesNs.length);
    }

    private static void measurePasses(Pass pass, int tasksEach) throws Exception {
        long warmUntilNs = System.nanoTime() + WARM_UP_NS;
        double rate = 0;
        for (long count = GRANULE, passNs = 0; passNs < budgetNs / 16 || System.nanoTime() < warmUntilNs;) {
            count *= passNs < budgetNs / 16 && rate > 0 ? 4 : 1;
            long startNs = System.nanoTime();
            pass.run(count);
            passNs = System.nanoTime() - startNs;
            settle(count * tasksEach);
            rate = Math.max(rate, (double) count / passNs);
        }
        awaitCompiler();
        long count = ((long) (rate * budgetNs) / GRANULE + 1) * GRANULE;
        Stopwatch watch = new Stopwatch(true);
        pass.run(count);
        report("each_ns", (double) watch.stop() / count);
        settle(count * tasksEach);
    }

    private static void runParts(IntConsumer part) throws InterruptedException {
        Thread[] others = new Thread[producers - 1];
        for (int i = 0; i < others.length; i++) {
            int index = i + 1;
            others[i] = new Thread(() -> {
                part.accept(index);
                PRODUCER_CPU_NS.addAndGet(0, ownCpuNs());
            });
            others[i].start();
        }
        part.accept(0);
        for (Thread other : others) {
            other.join();
        }
    }

    private static void flood(long count) throws InterruptedException {
        runParts(producer -> {
            for (long next = count * producer / producers, end = count * (producer + 1) / producers; next < end;) {
                long id = next++;
                pool.execute(() -> work(id));
            }
        });
        await(count);
    }

    private static void submitBranch(long id, long count) {
        if (id >= count) {
            return;
        }
        pool.execute(() -> {
            long node = id % TREE_TASKS;
            if (node == 0 || node == TREE_TASKS - 1) {
                submitBranch(id + 1, count);
            } else if (node < TREE_TASKS / 2) {
                submitBranch(id + node, count);
                submitBranch(id + node + 1, count);
            }
            enter(id);
        });
    }

    private static void nested(long count) {
        submitBranch(0, count);
        await(count);
    }

    /** Times of one run of arrivals, by task. */
    private record Arrivals(long[] submittedNs, long[] submittingNs, long[] startedNs) {
        Arrivals(int count) {
            this(new long[count], new long[count], new long[count]);
        }

        void submit(int id, long timeNs) {
            pool.execute(() -> {
                startedNs[id] = System.nanoTime();
                work(id);
            });
            submittingNs[id] = System.nanoTime() - timeNs;
            submittedNs[id] = timeNs;
        }

        int generate(long meanGapNs, long durationNs) {
            long dueNs = System.nanoTime();
            long limitNs = dueNs + durationNs;
            int id = 0;
            for (long timeNs = dueNs; id < startedNs.length && timeNs < limitNs; id++) {
                // As nap_ns() in latency.c. The fast warm-up has gaps too short to sleep in.
                if (naps && meanGapNs == gapNs) {
                    LockSupport.parkNanos(1 + (scramble(id) >>> 1) % (2 * (gapNs - 50_000)));
                } else if (id % burst == 0) {
                    dueNs += randomGapNs(id, meanGapNs);
                    if (meanGapNs >= 200_000) {
                        sleepUntil(dueNs);
                    }
                }
                do {
                    timeNs = System.nanoTime();
                } while (timeNs < dueNs);
                submit(id, timeNs);
            }
            await(id);
            return id;
        }
    }

    private static void arrivals() {
        // A slow load alone would leave the code uncompiled, so the warm-up is fast, with tasks that do nothing.
        long steps = taskSteps;
        long sleepNs = taskNs;
        taskSteps = Math.min(steps, 100);
        taskNs = 0;
        for (long endNs = System.nanoTime() + WARM_UP_NS; System.nanoTime() < endNs;) {
            settle(new Arrivals(5000).generate(5000, WARM_UP_NS / 8));
        }
        taskSteps = steps;
        taskNs = sleepNs;
        int groups = (int) (budgetNs / gapNs) + 8;
        Arrivals times = new Arrivals(groups * burst);
        for (int i = 0; i < 2; i++) {
            settle(times.generate(gapNs, 50_000_000));
            awaitCompiler();
        }

        Stopwatch watch = new Stopwatch(false);
        int count = times.generate(gapNs, 2 * gapNs * groups);
        long wallNs = watch.stop();
        settle(count);
        long[] waitsNs = new long[count];
        Arrays.setAll(waitsNs, id -> times.startedNs[id] - times.submittedNs[id]);
        reportPercentiles(waitsNs);
        Arrays.sort(times.submittingNs, 0, count);
        report("submit_ns", times.submittingNs[count / 2]);
        report("offered_per_s", 1e9 * burst / gapNs);
        report("achieved_per_s", 1e9 * count / wallNs);
    }

    private static int makeCalls(ExecutorService executor, long[] samplesNs, long durationNs) throws Exception {
        int count = 0;
        for (long timeNs = System.nanoTime(), endNs = timeNs + durationNs; timeNs < endNs; count++) {
            long id = count;
            long startNs = timeNs;
            executor.submit(() -> enter(id)).get();
            timeNs = System.nanoTime();
            samplesNs[count % samplesNs.length] = timeNs - startNs;
        }
        return count;
    }

    private static void calls() throws Exception {
        long[] samplesNs = new long[2_000_000];
        for (int i = 0; i < 8; i++) {
            settle(makeCalls(pool, samplesNs, WARM_UP_NS / 4));
        }
        awaitCompiler();
        Stopwatch watch = new Stopwatch(true);
        int count = makeCalls(pool, samplesNs, budgetNs);
        watch.stop();
        settle(count);
        reportPercentiles(Arrays.copyOf(samplesNs, Math.min(count, samplesNs.length)));
    }

    private static Future<?> schedule(Runnable task, long delayNs) {
        return ((ScheduledThreadPoolExecutor) pool).schedule(task, delayNs, TimeUnit.NANOSECONDS);
    }

    private static Future<?> armFar(long random) {
        return schedule(() -> enter(0), FAR_NS + (equalDelays ? 0 : random >>> 28));
    }

    private static void churn(int live) throws Exception {
        Future<?>[] timers = new Future<?>[live];
        Arrays.setAll(timers, slot -> armFar(scramble(~slot)));
        long slots = live / producers;
        measurePasses(count -> {
            runParts(thread -> {
                long share = count / producers;
                for (long i = churned + thread * share, end = i + share; i < end; i++) {
                    long random = scramble(i);
                    int slot = (int) (thread * slots + ((random & 0xffffffffL) * slots >>> 32));
                    timers[slot].cancel(false);
                    timers[slot] = armFar(random);
                }
            });
            churned += count;
        }, 0);
    }

    /** Arms the timers, and returns where each will put its lateness. */
    private static long[] armTimers(int count, long meanGapNs) {
        long[] lateNs = new long[count];
        long deadlineNs = System.nanoTime() + 5_000_000;
        for (int i = 0; i < count; i++) {
            int id = i;
            long dueNs = deadlineNs += randomGapNs(id, meanGapNs);
            schedule(() -> {
                lateNs[id] = System.nanoTime() - dueNs;
                enter(id);
            }, dueNs - System.nanoTime());
        }
        return lateNs;
    }

    private static void lateness() {
        for (int i = 0; i < 8; i++) {
            armTimers(5000, 5000);
            await(5000);
            settle(5000);
        }
        awaitCompiler();
        int count = (int) (budgetNs / gapNs) + 8;
        long[] lateNs = armTimers(count, gapNs);
        Stopwatch watch = new Stopwatch(false);
        sleepUntil(System.nanoTime() + budgetNs);
        await(count);
        watch.stop();
        settle(count);
        report("early", Arrays.stream(lateNs).filter(late -> late < 0).count());
        reportPercentiles(lateNs);
    }

    private static void run(String workload, int workers, int count) throws Exception {
        if (workload.equals("churn") || workload.equals("lateness")) {
            ScheduledThreadPoolExecutor scheduler = new ScheduledThreadPoolExecutor(workers, Worker::new);
            scheduler.setRemoveOnCancelPolicy(true);
            pool = scheduler;
        } else {
            pool = new ThreadPoolExecutor(workers, workers, 0, TimeUnit.SECONDS, new LinkedBlockingQueue<>(),
                    Worker::new);
        }
        switch (workload) {
            case "flood" -> measurePasses(Jdk::flood, 1);
            case "nested" -> measurePasses(Jdk::nested, 1);
            case "arrivals" -> arrivals();
            case "calls" -> calls();
            case "churn" -> churn(count);
            case "lateness" -> lateness();
            default -> System.out.println("not-applicable");
        }
        settle(0);
    }

    /** Takes the scenario's settings as heddle-bench lists them, the time in milliseconds, and steps a microsecond. */
    public static void main(String[] arguments) {
        if (arguments.length != 3) {
            System.out.println("note " + System.getProperty("java.version"));
            return;
        }
        String[] settings = arguments[0].split(",");
        producers = Math.max(1, Integer.parseInt(settings[1]));
        shape = Shape.values()[Integer.parseInt(settings[3])];
        taskNs = Long.parseLong(settings[4]);
        gapNs = Long.parseLong(settings[5]);
        burst = Math.max(1, Integer.parseInt(settings[6]));
        equalDelays = settings[8].equals("1");
        naps = settings[9].equals("1");
        budgetNs = Long.parseLong(arguments[1]) * 1_000_000;
        taskSteps = (long) (Double.parseDouble(arguments[2]) * taskNs / 1000);
        // The first reading loads the management classes, which must not happen just before the measurement.
        ownCpuNs();
        int status = 0;
        try {
            run(settings[0], Integer.parseInt(settings[2]), Integer.parseInt(settings[7]));
        } catch (Exception error) {
            System.out.println("error " + error);
            status = 1;
        }
        Runtime.getRuntime().halt(status);
    }
}
