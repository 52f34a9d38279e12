package bench;

import static bench.Json.NULL;

import java.util.Arrays;
import java.util.function.Consumer;

/**
 * Keeps an order's current rows, and derives changes of revenue from them. An account is one array,
 * so one state entry, and is never modified: its flags, then the id, category and worth of each line.
 */
public final class Ledger {
  private static final long PAID = 1, CAPTURED = 2, PAID_STATUS = 1;
  private static final long[] EMPTY = {0};

  /** Returns the account after a change event. */
  public static long[] apply(long[] account, Shop.Change change, Consumer<Tally> revenue) {
    if (account == null) account = EMPTY;
    if (change instanceof Shop.Order order) return setStatus(account, CAPTURED | paid(order), revenue);

    Shop.Line line = (Shop.Line) change;
    boolean paid = (account[0] & PAID) != 0;
    long[] next = Arrays.copyOf(account, account.length + 3);
    int end = account.length;
    for (int i = 1; i < end; i += 3) {
      if (next[i] != line.id) continue;
      if (paid) book(revenue, next[i + 1], -next[i + 2]);
      System.arraycopy(next, end -= 3, next, i, 3);
    }
    if (line.op < Shop.DELETE && line.money != NULL && line.amount != NULL) {
      next[end++] = line.id;
      next[end++] = line.category;
      next[end++] = Math.multiplyExact(line.money, line.amount);
      if (paid) book(revenue, line.category, next[end - 1]);
    }
    return end == next.length ? next : Arrays.copyOf(next, end);
  }

  /** Returns the account after a lookup, or null if a change event has already given the status. */
  public static long[] found(long[] account, Shop.Order order, Consumer<Tally> revenue) {
    return (account[0] & CAPTURED) != 0 ? null : setStatus(account, paid(order), revenue);
  }

  private static long paid(Shop.Order order) {
    return order.op != Shop.DELETE && order.status == PAID_STATUS ? PAID : 0;
  }

  private static long[] setStatus(long[] account, long flags, Consumer<Tally> revenue) {
    long sign = (flags & PAID) - (account[0] & PAID);
    for (int i = 1; sign != 0 && i < account.length; i += 3) book(revenue, account[i + 1], sign * account[i + 2]);
    long[] next = account.clone();
    next[0] = flags;
    return next;
  }

  private static void book(Consumer<Tally> revenue, long category, long cents) {
    revenue.accept(new Tally(Shop.key(category), cents, 0));
  }
}
