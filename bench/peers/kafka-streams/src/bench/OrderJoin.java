package bench;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** The window join, the lookups and the ledger in one processor, so that they share one shuffle. */
final class OrderJoin extends Receiver {
  static void declare(Pipeline pipeline) throws Exception {
    Pipeline.Shuffle changes = new Pipeline.Shuffle("changes"), revenue = new Pipeline.Shuffle("revenue");
    for (String table : List.of(Canal.ORDERS, Canal.LINES)) {
      pipeline.read(table, () -> new Reader() {
        @Override
        void read(byte[] message) {
          for (Shop.Change change : Canal.decode(table, message)) {
            send(changes, Store.key(change.orderId), observe(change.eventTime()), Shop.CODEC, change);
          }
        }
      }, List.of(), changes);
    }
    pipeline.receive(changes, OrderJoin::new, List.of("windows", "accounts", "waiting", "revenue"), revenue);
    pipeline.receive(revenue, () -> new Totals(Shop::revenue), List.of("totals"));
  }

  private final Buf buffer = new Buf();
  private Store windows, accounts, waiting, revenue;
  private int waitingCount;
  private Database database;

  @Override
  void open() {
    windows = store("windows");
    accounts = store("accounts");
    waiting = store("waiting");
    revenue = store("revenue");
    waitingCount = waiting.all().size();
    database = new Database();
  }

  @Override
  void receive(byte[] orderId, boolean late, Buf value) {
    Shop.Change change = Shop.CODEC.read(value);
    accounts.put(orderId, Codec.LONGS, Ledger.apply(accounts.get(orderId, Codec.LONGS), change, this::book));
    if (change.op == Shop.DEPARTURE) return;
    if (!late) {
      byte[] key = Store.key(Windows.endOf(change.eventTime()), orderId), earlier = windows.get(key);
      Shop.CODEC.write(earlier == null ? buffer.clear() : buffer.clear().putRaw(earlier), change);
      windows.put(key, buffer.toArray());
    } else if (change instanceof Shop.Line line) {
      miss(line, true);
    }
  }

  @Override
  void closeWindows(long after, long upTo) {
    List<Shop.Change> changes = new ArrayList<>();
    for (Buf order : windows.takeWindows(after, upTo)) {
      for (changes.clear(); order.hasMore(); ) changes.add(Shop.CODEC.read(order));
      Shop.join(changes, json, this::emit, line -> miss(line, false));
    }
  }

  private void miss(Shop.Line line, boolean late) {
    emit(Shop.late(json, new Shop.Missed(line, late)));
    Shop.CODEC.write(buffer.clear().put(late ? LATE : ON_TIME), line);
    waiting.put(Store.key(waitingCount++), buffer.toArray());
    if (waitingCount >= Database.BATCH) lookUp();
  }

  private void book(Tally amount) {
    revenue.add(bytes(amount.key()), amount);
  }

  private void lookUp() {
    List<Shop.Missed> batch = new ArrayList<>();
    for (Buf in : waiting.takeAll()) {
      boolean late = in.get() == LATE;
      batch.add(new Shop.Missed((Shop.Line) Shop.CODEC.read(in), late));
    }
    waitingCount = 0;
    Map<Long, Shop.Order> orders = database.ordersOf(batch.stream().map(Shop.Missed::line).toList());
    for (Shop.Missed missed : batch) emit(Shop.resolved(json, missed, orders.get(missed.line().orderId)));
    for (Shop.Order order : orders.values()) {
      byte[] key = Store.key(order.orderId);
      long[] changed = Ledger.found(accounts.get(key, Codec.LONGS), order, this::book);
      if (changed != null) accounts.put(key, Codec.LONGS, changed);
    }
  }

  @Override
  void flush() {
    lookUp();
    sendAll(shuffles.get(0), revenue.takeAll());
  }

  @Override
  public void close() {
    if (database != null) database.close();
  }
}
