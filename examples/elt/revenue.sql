drop table if exists revenue;

create table revenue as
select currency, count(*) as orders, round(sum(amount * to_eur), 2) as eur
from orders left join rates using (currency)
group by currency;
