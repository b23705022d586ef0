-- For the database `store`, on a server with wal_level=logical. The sink fills an empty database, `warehouse`.
create schema shop;
create table shop.customers (id int primary key, email text);
create table shop.orders (id int primary key, customer_id int, amount_cents int);
insert into shop.customers values (1, 'first@example.com');
insert into shop.orders values (1, 1, 2500);
