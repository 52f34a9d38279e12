package bench;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.Map;

/**
 * The harness's protocol. Each line of standard input is a namespace to run the job into. The
 * program prints "started" when the first input record reaches the job, and "finished" once the
 * last output is committed. Settings are system properties.
 */
public final class Peer {
  public static final String WORKLOAD = System.getProperty("workload");
  public static final String BROKERS = System.getProperty("brokers");
  /** The namespace of the input topics. */
  public static final String INPUTS = System.getProperty("inputs");
  public static final String STATE_DIR = System.getProperty("state.dir");
  public static final boolean ROCKSDB = Boolean.getBoolean("rocksdb");
  public static final int COMMIT_MS = Integer.getInteger("commit.ms", 1000);
  public static final int THREADS = Integer.getInteger("threads", Runtime.getRuntime().availableProcessors());
  /** "default" or "tuned" in the latency benchmark, and otherwise "throughput". */
  public static final String SETTING = System.getProperty("setting", "throughput");

  public static final Map<String, String> PRODUCER = switch (SETTING) {
    case "throughput" -> Map.of("compression.type", "snappy", "batch.size", "262144", "linger.ms", "100", "send.buffer.bytes", "-1");
    case "tuned" -> Map.of("linger.ms", "0", "retry.backoff.ms", "2");
    default -> Map.of();
  };
  public static final Map<String, String> CONSUMER =
      SETTING.equals("throughput") ? Map.of("max.poll.records", "5000", "receive.buffer.bytes", "-1") : Map.of();

  private static volatile boolean started;

  public interface Job {
    void run(String namespace) throws Exception;
  }

  public static void sawRecord() {
    if (!started) announce();
  }

  private static synchronized void announce() {
    if (!started) System.out.println("started");
    started = true;
  }

  private static long collectingMillis() {
    return ManagementFactory.getGarbageCollectorMXBeans().stream().mapToLong(collector -> collector.getCollectionTime()).sum();
  }

  public static void serve(Job job) {
    try (var lines = new BufferedReader(new InputStreamReader(System.in))) {
      for (String namespace; (namespace = lines.readLine()) != null; ) {
        System.gc(); // the last run's state is not this one's cost
        started = false;
        long before = collectingMillis();
        job.run(namespace);
        System.out.println("finished");
        System.err.println("garbage collection took " + (collectingMillis() - before) + " ms of this run");
      }
      System.exit(0);
    } catch (Throwable e) {
      e.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }
}
