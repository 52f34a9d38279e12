package bench;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.state.KeyValueBytesStoreSupplier;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;

/** A cached, changelog-backed store of compact values. */
final class Store {
  private final KeyValueStore<Bytes, byte[]> store;
  private final Buf reader = new Buf(), writer = new Buf();

  Store(KeyValueStore<Bytes, byte[]> store) {
    this.store = store;
  }

  static KeyValueBytesStoreSupplier supplier(String name) {
    return Peer.ROCKSDB ? Stores.persistentKeyValueStore(name) : Stores.inMemoryKeyValueStore(name);
  }

  static StoreBuilder<?> builder(String name) {
    return Stores.keyValueStoreBuilder(supplier(name), Serdes.Bytes(), Serdes.ByteArray()).withCachingEnabled();
  }

  static byte[] key(long number) {
    return ByteBuffer.allocate(Long.BYTES).putLong(number).array();
  }

  /** Such keys sort by window. */
  static byte[] key(long windowEnd, byte[] rest) {
    return ByteBuffer.allocate(Long.BYTES + rest.length).putLong(windowEnd).put(rest).array();
  }

  byte[] get(byte[] key) {
    return store.get(Bytes.wrap(key));
  }

  void put(byte[] key, byte[] value) {
    store.put(Bytes.wrap(key), value);
  }

  <T> T get(byte[] key, Codec<T> codec) {
    byte[] value = get(key);
    return value == null ? null : codec.read(reader.wrap(value));
  }

  <T> void put(byte[] key, Codec<T> codec, T value) {
    codec.write(writer.clear(), value);
    put(key, writer.toArray());
  }

  Tally add(byte[] key, Tally tally) {
    Tally sum = tally.plus(get(key, Tally.CODEC));
    put(key, Tally.CODEC, sum);
    return sum;
  }

  List<KeyValue<Bytes, byte[]>> all() {
    return list(store.all());
  }

  List<Buf> takeAll() {
    return take(all());
  }

  /** Removes and returns the values of the windows that end after one time, and by another. */
  List<Buf> takeWindows(long after, long upTo) {
    return take(list(store.range(Bytes.wrap(key(after + 1)), Bytes.wrap(key(upTo + 1)))));
  }

  private List<Buf> take(List<KeyValue<Bytes, byte[]>> entries) {
    List<Buf> values = new ArrayList<>(entries.size());
    for (var entry : entries) {
      store.put(entry.key, null);
      values.add(new Buf(entry.value));
    }
    return values;
  }

  private static List<KeyValue<Bytes, byte[]>> list(KeyValueIterator<Bytes, byte[]> entries) {
    try (entries) {
      List<KeyValue<Bytes, byte[]>> list = new ArrayList<>();
      entries.forEachRemaining(list::add);
      return list;
    }
  }
}
