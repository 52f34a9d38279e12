package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.HashSet;
import java.util.Set;

/** aisfilter's list, loaded once from MySQL, and its test. */
public final class Vessels {
  private final Set<Long> listed = new HashSet<>();

  public Vessels() {
    try (Database database = new Database()) {
      for (long mmsi : database.vessels()) listed.add(mmsi);
    }
  }

  /** Returns the output for a position, or null. Only the MMSI is converted; the rest must be JSON. */
  public Output match(byte[] position) {
    Long mmsi = Json.read(position, in -> {
      long found = Json.NULL;
      for (String field; (field = Json.nextField(in)) != null; ) {
        if (field.equals("mmsi")) found = Json.integer(in);
        else in.skipChildren();
      }
      return found;
    });
    if (!listed.contains(mmsi)) return null;
    String digits = mmsi.toString();
    byte[] key = ("0".repeat(Math.max(0, 9 - digits.length())) + digits).getBytes(UTF_8);
    return new Output("aisfilter.matched", key, position, Json.NULL);
  }
}
