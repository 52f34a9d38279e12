package bench;

/** A sum and its newest event time. Tallies merge in any order, so they are merged before a shuffle. */
public record Tally(String key, long sum, long time) {
  public Tally plus(Tally other) {
    return other == null ? this : new Tally(key, Math.addExact(sum, other.sum), Math.max(time, other.time));
  }

  /** Renders a running total, given its growth since it was last rendered. */
  public interface Format extends java.io.Serializable {
    Output render(Json json, Tally total, long added);
  }

  public static final Codec<Tally> CODEC = new Codec<>() {
    public void write(Buf out, Tally tally) {
      out.put(tally.key).put(tally.sum).put(tally.time);
    }

    public Tally read(Buf in) {
      return new Tally(in.getString(), in.get(), in.get());
    }
  };
}
