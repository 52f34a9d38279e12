package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonFactoryBuilder;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.io.NumberInput;
import com.fasterxml.jackson.core.util.ByteArrayBuilder;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.time.LocalDate;

/** Jackson's streaming API, its fastest, straight to and from typed fields. One writer for each task. */
public final class Json {
  /** Stands for NULL in a primitive field. */
  public static final long NULL = Long.MIN_VALUE;

  private static final JsonFactory FACTORY = new JsonFactoryBuilder().rootValueSeparator((String) null).build();

  public interface Reading<T> {
    T from(JsonParser in) throws IOException;
  }

  public interface Writing {
    void to(JsonGenerator out) throws IOException;
  }

  private final ByteArrayBuilder buffer = new ByteArrayBuilder();
  private final char[] time = "0000-00-00 00:00:00".toCharArray();
  private final JsonGenerator generator;

  public Json() {
    try {
      generator = FACTORY.createGenerator(buffer);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Reads an object, with the parser at its opening brace. */
  public static <T> T read(byte[] value, Reading<T> reading) {
    try (JsonParser in = FACTORY.createParser(value)) {
      if (in.nextToken() != JsonToken.START_OBJECT) throw new IOException("not an object");
      return reading.from(in);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Moves to the value of the next field and returns its name, or null at the end of the object. */
  static String nextField(JsonParser in) throws IOException {
    String name = in.nextFieldName();
    if (name != null) in.nextToken();
    return name;
  }

  static long integer(JsonParser in) throws IOException {
    if (in.hasToken(JsonToken.VALUE_NULL)) return NULL;
    return in.hasToken(JsonToken.VALUE_STRING) ? NumberInput.parseLong(in.getText()) : in.getLongValue();
  }

  static long cents(JsonParser in) throws IOException {
    if (in.hasToken(JsonToken.VALUE_NULL)) return NULL;
    return new BigDecimal(in.getTextCharacters(), in.getTextOffset(), in.getTextLength()).movePointRight(2).longValueExact();
  }

  /** Parses a DATETIME in UTC by hand, because DateTimeFormatter is many times slower. */
  static long seconds(JsonParser in) throws IOException {
    if (in.hasToken(JsonToken.VALUE_NULL)) return NULL;
    char[] text = in.getTextCharacters();
    int at = in.getTextOffset();
    if (in.getTextLength() != 19) throw new IOException("not a DATETIME: " + in.getText());
    long day = LocalDate.of(100 * pair(text, at) + pair(text, at + 2), pair(text, at + 5), pair(text, at + 8)).toEpochDay();
    return day * 86400 + pair(text, at + 11) * 3600L + pair(text, at + 14) * 60L + pair(text, at + 17);
  }

  private static int pair(char[] text, int at) {
    return 10 * (text[at] - '0') + text[at + 1] - '0';
  }

  /** Writes an object with these fields. */
  public Output output(String topic, String key, Writing fields) {
    try {
      buffer.reset();
      generator.writeStartObject();
      fields.to(generator);
      generator.writeEndObject();
      generator.flush();
      return new Output(topic, key.getBytes(UTF_8), buffer.toByteArray(), NULL);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  void writeInteger(String name, long value) throws IOException {
    if (value == NULL) generator.writeNullField(name);
    else generator.writeNumberField(name, value);
  }

  void writeCents(String name, long cents) throws IOException {
    generator.writeStringField(name, cents == NULL ? null : BigDecimal.valueOf(cents, 2).toString());
  }

  void writeSeconds(String name, long seconds) throws IOException {
    generator.writeFieldName(name);
    if (seconds == NULL) {
      generator.writeNull();
      return;
    }
    LocalDate date = LocalDate.ofEpochDay(Math.floorDiv(seconds, 86400));
    int second = Math.floorMod(seconds, 86400);
    setPair(0, date.getYear() / 100);
    setPair(2, date.getYear() % 100);
    setPair(5, date.getMonthValue());
    setPair(8, date.getDayOfMonth());
    setPair(11, second / 3600);
    setPair(14, second / 60 % 60);
    setPair(17, second % 60);
    generator.writeString(time, 0, time.length);
  }

  private void setPair(int at, int value) {
    time[at] = (char) ('0' + value / 10);
    time[at + 1] = (char) ('0' + value % 10);
  }
}
