package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.List;

/** ctireport: counts are merged before their shuffle, and events are re-keyed by subject. */
final class CtiReport extends Receiver {
  static void declare(Pipeline pipeline) throws Exception {
    Pipeline.Shuffle events = new Pipeline.Shuffle("events"), counts = new Pipeline.Shuffle("counts");
    pipeline.read("cti", () -> new Reader() {
      private Store partials;

      @Override
      void open() {
        partials = store("partials");
      }

      @Override
      void read(byte[] value) {
        Cti.Event event = Cti.decode(value);
        Tally count = event.count();
        partials.add(bytes(count.key()), count);
        // The key is the subject, so the value leaves it out.
        send(events, bytes(event.subject()), observe(event.time()), Cti.CODEC, new Cti.Event(null, event.state(), event.time()));
      }

      @Override
      void flush() {
        sendAll(counts, partials.takeAll());
      }
    }, List.of("partials"), events, counts);
    pipeline.receive(events, CtiReport::new, List.of("cursors", "segments"));
    pipeline.receive(counts, () -> new Totals(Cti::count), List.of("totals"));
  }

  private Store cursors, segments;
  private byte[] subject;
  private long lastEnd;

  private final Timeline<RuntimeException> timeline = new Timeline<RuntimeException>(this::emit) {
    protected Cursor cursor() {
      return cursors.get(subject, CURSOR);
    }

    protected void setCursor(Cursor cursor) {
      cursors.put(subject, CURSOR, cursor);
    }

    protected byte[] segment(long end) {
      return segments.get(Store.key(end, subject));
    }

    protected void setSegment(long end, byte[] steps) {
      segments.put(Store.key(end, subject), steps);
    }
  };

  @Override
  void open() {
    cursors = store("cursors");
    segments = store("segments");
  }

  @Override
  void receive(byte[] key, boolean late, Buf value) {
    Cti.Event event = Cti.CODEC.read(value);
    subject = key;
    lastEnd = Math.max(lastEnd, Windows.endOf(event.time()));
    timeline.add(new Cti.Event(new String(key, UTF_8), event.state(), event.time()), closed);
  }

  @Override
  void closeWindows(long after, long upTo) {
    long last = upTo == END ? lastEnd : upTo;
    for (var entry : cursors.all()) {
      subject = entry.key.get();
      long first = Math.max(after + Windows.SIZE, Timeline.CURSOR.read(new Buf(entry.value)).firstEnd());
      for (long end = first; end <= last; end += Windows.SIZE) timeline.close(new String(subject, UTF_8), end);
    }
  }
}
