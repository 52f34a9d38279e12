package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

/** wordcount's input and outputs. */
public final class Words {
  /** Parses "timestamp_ms,word" into a tally of one. */
  public static Tally decode(byte[] value) {
    String text = new String(value, UTF_8);
    int comma = text.indexOf(',');
    String word = text.substring(comma + 1).strip();
    if (word.isEmpty()) throw new IllegalArgumentException("no word in " + text);
    return new Tally(word, 1, Long.parseLong(text.substring(0, comma).strip()));
  }

  public static Output window(Json json, Tally count) {
    long end = Windows.endOf(count.time());
    return json.output("wordcount.windows", count.key(), out -> {
      out.writeStringField("word", count.key());
      out.writeNumberField("window_start", end - Windows.SIZE);
      out.writeNumberField("window_end", end);
      out.writeNumberField("count", count.sum());
    });
  }

  public static Output late(Json json, Tally word) {
    return json.output("wordcount.late", word.key(), out -> {
      out.writeNumberField("ts", word.time());
      out.writeStringField("word", word.key());
    }).missed(Windows.endOf(word.time()));
  }

  public static Output total(Json json, Tally total, long added) {
    return json.output("wordcount.totals", total.key(), out -> {
      out.writeStringField("word", total.key());
      out.writeNumberField("count", total.sum());
    });
  }
}
