package bench;

/** ctireport's input and outputs. A subject is its four fields, joined by bars. */
public final class Cti {
  public record Event(String subject, String state, long time) {
    /** One more for the event's pair of types. */
    public Tally count() {
      return new Tally(subject.substring(0, subject.indexOf('|', subject.indexOf('|') + 1)), 1, time);
    }
  }

  public static final Codec<Event> CODEC = new Codec<>() {
    public void write(Buf out, Event event) {
      out.put(event.subject).put(event.state).put(event.time);
    }

    public Event read(Buf in) {
      return new Event(in.getString(), in.getString(), in.get());
    }
  };

  private static final String[] SUBJECT_FIELDS = {"mainType", "extType", "vccId", "modeParm"};

  public static Event decode(byte[] value) {
    return Json.read(value, in -> {
      String main = null, ext = null, vcc = null, mode = null, state = null;
      long time = Json.NULL;
      for (String field; (field = Json.nextField(in)) != null; ) {
        switch (field) {
          case "mainType" -> main = in.getText();
          case "extType" -> ext = in.getText();
          case "vccId" -> vcc = in.getText();
          case "modeParm" -> mode = in.getText();
          case "state" -> state = in.getText();
          case "timestamp" -> time = Json.integer(in);
          default -> in.skipChildren();
        }
      }
      return new Event(main + '|' + ext + '|' + vcc + '|' + mode, state, time);
    });
  }

  public static Output count(Json json, Tally total, long added) {
    return json.output("ctireport.counts", total.key(), out -> {
      fieldsOf(total.key()).to(out);
      out.writeNumberField("timestamp", total.time());
      out.writeNumberField("added", added);
      out.writeNumberField("count", total.sum());
    });
  }

  static Output duration(Json json, String subject, long windowEnd, String state, long millis) {
    return json.output("ctireport.durations", subject, out -> {
      out.writeNumberField("window_start", windowEnd - Windows.SIZE);
      out.writeNumberField("window_end", windowEnd);
      fieldsOf(subject).to(out);
      out.writeStringField("state", state);
      out.writeNumberField("duration_ms", millis);
    });
  }

  static Output late(Json json, Event event) {
    return json.output("ctireport.late", event.subject, out -> {
      fieldsOf(event.subject).to(out);
      out.writeStringField("state", event.state);
      out.writeNumberField("timestamp", event.time);
    }).missed(Windows.endOf(event.time));
  }

  private static Json.Writing fieldsOf(String key) {
    return out -> {
      String[] values = key.split("\\|");
      for (int i = 0; i < values.length; i++) out.writeStringField(SUBJECT_FIELDS[i], values[i]);
    };
  }
}
