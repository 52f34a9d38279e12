package bench;

import java.io.Serializable;

/** The compact form of a type, for either engine. */
public interface Codec<T> extends Serializable {
  void write(Buf out, T value);

  T read(Buf in);

  Codec<long[]> LONGS = new Codec<>() {
    public void write(Buf out, long[] values) {
      out.put(values.length);
      for (long value : values) out.put(value);
    }

    public long[] read(Buf in) {
      long[] values = new long[(int) in.get()];
      for (int i = 0; i < values.length; i++) values[i] = in.get();
      return values;
    }
  };
}
