package bench;

/** The services' default tumbling windows, known by their ends, in milliseconds. */
public final class Windows {
  public static final long SIZE = 5000, DELAY = 2000;

  public static long endOf(long time) {
    return time - Math.floorMod(time, SIZE) + SIZE;
  }
}
