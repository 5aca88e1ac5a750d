create table if not exists orders (id integer primary key, currency text not null, amount numeric not null);
create table if not exists rates (currency text primary key, to_eur numeric not null);
