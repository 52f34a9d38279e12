-- The tables that orderjoin reads. Further columns are ignored, and --order-table,
-- --detail-table and --column name others.

CREATE TABLE ordermain (
  oid         BIGINT NOT NULL,
  create_time DATETIME,
  total_money DECIMAL(12, 2),
  status      INT,
  update_time DATETIME,
  province    VARCHAR(32),
  city        VARCHAR(32),
  PRIMARY KEY (oid)
) DEFAULT CHARSET = utf8mb4;

CREATE TABLE orderdetail (
  id          BIGINT NOT NULL,
  order_id    BIGINT,
  category_id INT,
  sku         BIGINT,
  money       DECIMAL(12, 2),
  amount      INT,
  create_time DATETIME,
  update_time DATETIME,
  PRIMARY KEY (id)
) DEFAULT CHARSET = utf8mb4;
