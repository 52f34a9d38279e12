package bench;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.LongStream;

/** One task's connection to MySQL. */
public final class Database implements AutoCloseable {
  public static final int BATCH = 1000;

  private final Connection connection;

  public Database() {
    try {
      connection = DriverManager.getConnection(System.getenv("BENCH_JDBC_URL"), System.getenv("BENCH_USER"), System.getenv("BENCH_PASSWORD"));
    } catch (SQLException e) {
      throw new IllegalStateException(e);
    }
  }

  /** Finds the orders of lines, in one query. */
  public Map<Long, Shop.Order> ordersOf(Collection<Shop.Line> lines) {
    Map<Long, Shop.Order> found = new HashMap<>();
    if (lines.isEmpty()) return found;
    String ids = lines.stream().map(line -> Long.toString(line.orderId)).distinct().collect(Collectors.joining(","));
    query("SELECT oid, create_time, total_money, status, update_time, province, city FROM ordermain WHERE oid IN (" + ids + ")", row -> {
      Shop.Order order = new Shop.Order();
      order.orderId = row.getLong(1);
      order.createTime = seconds(row, 2);
      var total = row.getBigDecimal(3);
      order.total = total == null ? Json.NULL : total.movePointRight(2).longValueExact();
      order.status = row.getLong(4);
      order.updateTime = seconds(row, 5);
      order.province = row.getString(6);
      order.city = row.getString(7);
      found.put(order.orderId, order);
    });
    return found;
  }

  public long[] vessels() {
    LongStream.Builder all = LongStream.builder();
    query("SELECT mmsi FROM vessel_info_main", row -> all.add(row.getLong(1)));
    return all.build().toArray();
  }

  private static long seconds(ResultSet row, int column) throws SQLException {
    LocalDateTime time = row.getObject(column, LocalDateTime.class);
    return time == null ? Json.NULL : time.toEpochSecond(ZoneOffset.UTC);
  }

  private interface RowHandler {
    void accept(ResultSet row) throws SQLException;
  }

  private void query(String sql, RowHandler each) {
    try (var statement = connection.createStatement(); ResultSet rows = statement.executeQuery(sql)) {
      while (rows.next()) each.accept(rows);
    } catch (SQLException e) {
      throw new IllegalStateException(e);
    }
  }

  @Override
  public void close() {
    try {
      connection.close();
    } catch (SQLException e) {
      throw new IllegalStateException(e);
    }
  }
}
