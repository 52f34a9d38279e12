package bench;

import java.util.List;
import org.apache.kafka.streams.processor.api.Record;

/** Reads one partition of a repartition topic. Its watermark is the least of its senders'. */
abstract class Receiver extends Step {
  static final String SENDERS = "senders";

  int senders;
  private final Buf in = new Buf();

  abstract void receive(byte[] key, boolean late, Buf value);

  @Override
  public void process(Record<byte[], byte[]> record) {
    long kind = in.wrap(record.value()).get();
    if (kind != WATERMARK) {
      receive(record.key(), kind == LATE, in);
      return;
    }
    Store watermarks = store(SENDERS);
    watermarks.put(Store.key(in.get()), Codec.LONGS, new long[] {in.get()});
    List<Long> all = watermarks.all().stream().map(entry -> Codec.LONGS.read(new Buf(entry.value))[0]).sorted().toList();
    if (all.size() == senders) advance(all.get(0));
  }

  /** Running totals of tallies that were merged before the shuffle. */
  static final class Totals extends Receiver {
    private final Tally.Format format;
    private Store totals;

    Totals(Tally.Format format) {
      this.format = format;
    }

    @Override
    void open() {
      totals = store("totals");
    }

    @Override
    void receive(byte[] key, boolean late, Buf value) {
      Tally partial = Tally.CODEC.read(value);
      emit(format.render(json, totals.add(key, partial), partial.sum()));
    }
  }
}
