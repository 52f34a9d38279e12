-- Accounts for development and tests. Run once, when the data directory is made.
ALTER USER 'root'@'localhost' IDENTIFIED BY 'millrace';
CREATE DATABASE millrace CHARACTER SET utf8mb4;
CREATE USER 'millrace'@'%' IDENTIFIED BY 'millrace';
GRANT ALL ON millrace.* TO 'millrace'@'%';
GRANT ALL ON `millrace\_%`.* TO 'millrace'@'%';
GRANT RELOAD, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO 'millrace'@'%';
