package bench;

import java.io.IOException;
import org.apache.flink.api.common.serialization.SerializerConfig;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.TypeSerializerSchemaCompatibility;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.api.java.typeutils.GenericTypeInfo;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;
import org.apache.flink.util.InstantiationUtil;

/** Gives Flink a hand-written serializer for a type whose values are never modified. Kryo plays no part. */
final class CodecType<T> extends GenericTypeInfo<T> {
  static final CodecType<Tally> TALLY = new CodecType<>(Tally.class, Tally.CODEC);

  private final Codec<T> codec;

  CodecType(Class<T> type, Codec<T> codec) {
    super(type);
    this.codec = codec;
  }

  @Override
  public TypeSerializer<T> createSerializer(SerializerConfig config) {
    return new Serializer<>(codec);
  }

  static final class Serializer<T> extends TypeSerializer<T> {
    private static final int LONG_FORM = 255;

    private final Codec<T> codec;
    private transient Buf buffer;

    Serializer(Codec<T> codec) {
      this.codec = codec;
    }

    private Buf buffer() {
      return buffer == null ? buffer = new Buf() : buffer.clear();
    }

    @Override
    public void serialize(T value, DataOutputView out) throws IOException {
      Buf buf = buffer();
      codec.write(buf, value);
      out.writeByte(Math.min(buf.position, LONG_FORM));
      if (buf.position >= LONG_FORM) out.writeInt(buf.position);
      out.write(buf.bytes, 0, buf.position);
    }

    @Override
    public T deserialize(DataInputView in) throws IOException {
      int length = in.readUnsignedByte();
      if (length == LONG_FORM) length = in.readInt();
      Buf buf = buffer();
      buf.reserve(length);
      in.readFully(buf.bytes, 0, length);
      return codec.read(buf);
    }

    @Override public T deserialize(T reuse, DataInputView in) throws IOException { return deserialize(in); }
    @Override public void copy(DataInputView in, DataOutputView out) throws IOException { serialize(deserialize(in), out); }
    @Override public boolean isImmutableType() { return true; }
    @Override public TypeSerializer<T> duplicate() { return new Serializer<>(codec); }
    @Override public T createInstance() { return null; }
    @Override public T copy(T from) { return from; }
    @Override public T copy(T from, T reuse) { return from; }
    @Override public int getLength() { return -1; }
    @Override public boolean equals(Object other) { return other instanceof Serializer<?> s && s.codec.getClass() == codec.getClass(); }
    @Override public int hashCode() { return codec.getClass().hashCode(); }

    @Override
    public TypeSerializerSnapshot<T> snapshotConfiguration() {
      Snapshot<T> snapshot = new Snapshot<>();
      snapshot.codec = codec;
      return snapshot;
    }
  }

  public static final class Snapshot<T> implements TypeSerializerSnapshot<T> {
    private Codec<T> codec;

    @Override
    public void writeSnapshot(DataOutputView out) throws IOException {
      byte[] bytes = InstantiationUtil.serializeObject(codec);
      out.writeInt(bytes.length);
      out.write(bytes);
    }

    @Override
    public void readSnapshot(int version, DataInputView in, ClassLoader loader) throws IOException {
      byte[] bytes = new byte[in.readInt()];
      in.readFully(bytes);
      try {
        codec = InstantiationUtil.deserializeObject(bytes, loader);
      } catch (ClassNotFoundException e) {
        throw new IOException(e);
      }
    }

    @Override public int getCurrentVersion() { return 1; }
    @Override public TypeSerializer<T> restoreSerializer() { return new Serializer<>(codec); }

    @Override
    public TypeSerializerSchemaCompatibility<T> resolveSchemaCompatibility(TypeSerializerSnapshot<T> old) {
      return TypeSerializerSchemaCompatibility.compatibleAsIs();
    }
  }
}
