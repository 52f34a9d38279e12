package bench;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeutils.base.LongSerializer;
import org.apache.flink.runtime.state.internal.InternalListState;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.OutputTag;

/**
 * The window join, the lookups and the ledger in one operator, so that they share one shuffle.
 * Lookups and revenue are batched until the next checkpoint at most, so they need no state.
 */
final class OrderJoin extends Stage<Long, Shop.Change> {
  static final CodecType<Shop.Change> CHANGE = new CodecType<>(Shop.Change.class, Shop.CODEC);
  static final OutputTag<Tally> REVENUE = new OutputTag<>("revenue", CodecType.TALLY);

  private final List<Shop.Missed> waiting = new ArrayList<>();
  private final Map<String, Tally> revenue = new HashMap<>();
  private transient InternalListState<Long, Long, Shop.Change> window;
  private transient ValueState<long[]> account;
  private transient Database database;
  private transient Json json;

  @Override
  @SuppressWarnings("unchecked")
  public void open() throws Exception {
    super.open();
    window = (InternalListState<Long, Long, Shop.Change>) getOrCreateKeyedState(LongSerializer.INSTANCE, new ListStateDescriptor<>("window", CHANGE));
    account = getPartitionedState(new ValueStateDescriptor<>("account", new CodecType<>(long[].class, Codec.LONGS)));
    database = new Database();
    json = new Json();
  }

  @Override
  public void processElement(StreamRecord<Shop.Change> record) throws Exception {
    Shop.Change change = record.getValue();
    account.update(Ledger.apply(account.value(), change, this::book));
    if (change.op == Shop.DEPARTURE) return;
    long end = Windows.endOf(change.eventTime());
    if (end > closed()) {
      window.setCurrentNamespace(end);
      window.add(change);
      awaitWindow(end);
    } else if (change instanceof Shop.Line line) {
      miss(line, true);
      if (waiting.size() >= Database.BATCH) lookUp();
    }
  }

  @Override
  void closeWindow(Long orderId, long end) throws Exception {
    window.setCurrentNamespace(end);
    Shop.join(window.get(), json, this::emit, line -> miss(line, false));
    window.clear();
  }

  private void miss(Shop.Line line, boolean late) {
    Shop.Missed missed = new Shop.Missed(line, late);
    emit(Shop.late(json, missed));
    waiting.add(missed);
  }

  private void book(Tally amount) {
    revenue.merge(amount.key(), amount, Tally::plus);
  }

  private void lookUp() throws Exception {
    Map<Long, Shop.Order> orders = database.ordersOf(waiting.stream().map(Shop.Missed::line).toList());
    for (Shop.Missed missed : waiting) emit(Shop.resolved(json, missed, orders.get(missed.line().orderId)));
    waiting.clear();
    for (Shop.Order order : orders.values()) {
      setCurrentKey(order.orderId);
      long[] changed = Ledger.found(account.value(), order, this::book);
      if (changed != null) account.update(changed);
    }
  }

  private void flush() throws Exception {
    lookUp();
    for (Tally amount : revenue.values()) output.collect(REVENUE, new StreamRecord<>(amount));
    revenue.clear();
  }

  @Override
  public void prepareSnapshotPreBarrier(long checkpoint) throws Exception {
    flush();
  }

  @Override
  public void finish() throws Exception {
    flush();
  }

  @Override
  public void close() throws Exception {
    if (database != null) database.close();
    super.close();
  }
}
