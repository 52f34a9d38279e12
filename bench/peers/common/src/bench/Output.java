package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.function.BiConsumer;

/** A record for a public topic, which is named without its namespace. */
public record Output(String topic, byte[] key, byte[] value, long missedWindowEnd) {
  public Output missed(long windowEnd) {
    return new Output(topic, key, value, windowEnd);
  }

  public void addHeaders(BiConsumer<String, byte[]> headers) {
    if (missedWindowEnd != Json.NULL) headers.accept("window", Long.toString(missedWindowEnd).getBytes(UTF_8));
  }
}
