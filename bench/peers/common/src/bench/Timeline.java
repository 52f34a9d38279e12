package bench;

import static bench.Windows.SIZE;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/** ctireport's durations for one subject at a time, on the state that an engine gives it. */
public abstract class Timeline<E extends Exception> {
  private static final long MAX_STATE = 12 * 3600_000L, CORRECTIONS = 3600_000L;

  /** A subject enters a state. */
  public record Step(long time, String state) {}

  /** The end of the subject's first window, and the newest step in its closed ones, or null. */
  public record Cursor(long firstEnd, Step current) {}

  public static final Codec<Cursor> CURSOR = new Codec<>() {
    public void write(Buf out, Cursor cursor) {
      out.put(cursor.firstEnd).put(cursor.current == null ? null : cursor.current.state);
      if (cursor.current != null) out.put(cursor.current.time);
    }

    public Cursor read(Buf in) {
      long firstEnd = in.get();
      String state = in.getString();
      return new Cursor(firstEnd, state == null ? null : new Step(in.get(), state));
    }
  };

  private final Json json = new Json();
  private final Buf reader = new Buf(), writer = new Buf();
  private final Consumer<Output> out;

  protected Timeline(Consumer<Output> out) {
    this.out = out;
  }

  protected abstract Cursor cursor() throws E;

  protected abstract void setCursor(Cursor cursor) throws E;

  /** The subject's steps in a window, encoded in order of arrival, or null. */
  protected abstract byte[] segment(long end) throws E;

  /** Null removes the segment. */
  protected abstract void setSegment(long end, byte[] steps) throws E;

  /** Adds an event, given the end of the last closed window. Returns whether its window is now the subject's first. */
  public boolean add(Cti.Event event, long closed) throws E {
    long end = Windows.endOf(event.time());
    if (end + CORRECTIONS <= closed) {
      out.accept(Cti.late(json, event));
      return false;
    }
    Cursor before = cursor();
    Cursor cursor = before == null ? new Cursor(end, null) : end < before.firstEnd ? new Cursor(end, before.current) : before;
    if (end <= closed) cursor = correct(event, cursor, closed);
    if (cursor != before) setCursor(cursor);

    byte[] earlier = segment(end);
    writer.clear();
    if (earlier != null) writer.putRaw(earlier);
    setSegment(end, writer.put(end - event.time()).put(event.state()).toArray());
    return before == null || end < before.firstEnd;
  }

  /** Emits a window's durations. Call it for each window in turn. */
  public void close(String subject, long end) throws E {
    Cursor cursor = cursor();
    Map<String, Long> durations = new LinkedHashMap<>();
    Step current = cursor.current;
    for (Step next : steps(end)) {
      spend(durations, current, end - SIZE, next.time, 1);
      current = next;
    }
    spend(durations, current, end - SIZE, end, 1);
    emit(subject, end, durations);
    if (current != cursor.current) setCursor(new Cursor(cursor.firstEnd, current));

    // The newest step of an expired window stays, in the next one, as the state that it opens with.
    long expired = end - CORRECTIONS - SIZE;
    if (expired < cursor.firstEnd) return;
    List<Step> old = steps(expired);
    if (!old.isEmpty()) {
      Step last = old.get(old.size() - 1);
      byte[] following = segment(expired + SIZE);
      writer.clear().put(expired + SIZE - last.time).put(last.state);
      setSegment(expired + SIZE, (following == null ? writer : writer.putRaw(following)).toArray());
      setSegment(expired, null);
    }
  }

  private Cursor correct(Cti.Event event, Cursor cursor, long closed) throws E {
    long time = event.time(), first = Windows.endOf(time), until = closed;
    Step step = new Step(time, event.state()), replaced = null;
    for (long end = first; replaced == null && end >= cursor.firstEnd; end -= SIZE) {
      for (Step other : steps(end)) if (other.time <= time) replaced = other;
    }
    for (long end = first; until == closed && end <= closed; end += SIZE) {
      for (Step other : steps(end)) if (other.time > time) until = Math.min(until, other.time);
    }
    for (long end = first; end - SIZE < until; end += SIZE) {
      Map<String, Long> durations = new LinkedHashMap<>();
      long from = Math.max(time, end - SIZE), to = Math.min(until, end);
      spend(durations, replaced, from, to, -1);
      spend(durations, step, from, to, 1);
      emit(event.subject(), end, durations);
    }
    return until == closed ? new Cursor(cursor.firstEnd, step) : cursor;
  }

  /** In time order; of equal times, the later arrival is last. */
  private List<Step> steps(long end) throws E {
    byte[] segment = segment(end);
    if (segment == null) return List.of();
    List<Step> steps = new ArrayList<>();
    for (reader.wrap(segment); reader.hasMore(); ) steps.add(new Step(end - reader.get(), reader.getString()));
    steps.sort((a, b) -> Long.compare(a.time, b.time));
    return steps;
  }

  private static void spend(Map<String, Long> durations, Step step, long from, long to, int sign) {
    if (step == null || step.state.equals("offline")) return;
    long millis = Math.min(to, step.time + MAX_STATE) - Math.max(from, step.time);
    if (millis > 0) durations.merge(step.state, sign * millis, Long::sum);
  }

  private void emit(String subject, long end, Map<String, Long> durations) {
    durations.forEach((state, millis) -> {
      if (millis != 0) out.accept(Cti.duration(json, subject, end, state, millis));
    });
  }
}
