package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;

/** A reusable buffer of varints and byte strings: the compact form of all state and shuffled data. */
public final class Buf {
  public byte[] bytes;
  public int position;

  public Buf() {
    this(new byte[256]);
  }

  public Buf(byte[] data) {
    bytes = data;
  }

  public Buf clear() {
    position = 0;
    return this;
  }

  public Buf wrap(byte[] data) {
    bytes = data;
    return clear();
  }

  public byte[] toArray() {
    return Arrays.copyOf(bytes, position);
  }

  public boolean hasMore() {
    return position < bytes.length;
  }

  public void reserve(int size) {
    if (position + size > bytes.length) bytes = Arrays.copyOf(bytes, 2 * (position + size));
  }

  public Buf put(long value) {
    reserve(10);
    long rest = (value << 1) ^ (value >> 63);
    for (; (rest & ~0x7FL) != 0; rest >>>= 7) bytes[position++] = (byte) (rest | 0x80);
    bytes[position++] = (byte) rest;
    return this;
  }

  public long get() {
    long value = 0;
    for (int shift = 0; ; shift += 7) {
      byte next = bytes[position++];
      value |= (next & 0x7FL) << shift;
      if (next >= 0) return (value >>> 1) ^ -(value & 1);
    }
  }

  public Buf put(String text) {
    if (text == null) return put(-1);
    byte[] encoded = text.getBytes(UTF_8);
    return put(encoded.length).putRaw(encoded);
  }

  public String getString() {
    int length = (int) get();
    if (length < 0) return null;
    position += length;
    return new String(bytes, position - length, length, UTF_8);
  }

  public Buf putRaw(byte[] data) {
    reserve(data.length);
    System.arraycopy(data, 0, bytes, position, data.length);
    position += data.length;
    return this;
  }
}
