-- One query a line, over t and v (id, k, a, b, c) and u (id, k, x, y). Every engine runs these.
select a from t
select a as p, b + 1 as q from t where c > 3
select * from t
select t.* from t join u on t.id = u.id
~select u.*, a from t join u on t.id = u.id and b > 2
select a, x from t left join u using (id)
select * from t join u using (id, k)
select a, x from t, u where t.k = u.k
select count(*) as n from t
select k, sum(a) as total from t group by k having max(b) > 6
select k, sum(a) as total from t group by 1
select k % 2 as odd, sum(a) as total from t group by odd
select sum(a) as total from t group by rollup (k, b)
select sum(a) as total from t group by grouping sets ((k), (b, c))
select sum(a) filter (where b > 3) as total, min(c) as low from t
select id, rank() over (partition by k order by a) as place, b from t
select id, sum(a) over w as running, c from t window w as (partition by k order by b, id)
select id, sum(a) over (w order by b, id) as running, c from t window w as (partition by k)
select id, a from t order by b, id limit 5
select id, a from t order by 2, 1 limit 5
select id, b as a from t order by a, id limit 5
select id from (select * from t order by a, id) s limit 3
select distinct k, a from t
select count(*) as n from (select distinct * from (select k, a from t) r) s
select distinct on (k) k, a from t order by k, b, id
with o as (select * from t) select a from o
with o as (select a, b from t) select a from o
with o as (select * from t), p as (select * from o where b > 2) select c from p
with t as (select id, x as a from u) select a from t
with o as (with p as (select a as z, b from t) select z from p) select * from o
select a, b from t union all select x, y from u
select * from t union all select * from v
select * from v union all select * from t
select a from (select * from v union all select * from t) s
select a from (select * from t where k = 1 union all select * from t where k = 2) s
select p from (select a as p, b as q from t union distinct select x, y from u) s
select x from u except select a from t
select x from u intersect select a from t
select count(*) as n from (select * from v except select * from t) s
(select a from t order by b, id limit 2) union all (select x from u)
select x from u where x in (select a from t where b > 2)
~select x from u where (x, k) in (select a, k from t)
select id from v where (id, k, a, b, c) in (select * from t)
select x, (select max(a) from t where b > 4) as top from u
select x from u where exists (select * from t where t.id = u.id and a > 4)
select case when a > 3 then b else 0 end as p, coalesce(c, 0) as q from t
select l.a, r.b from t l join t r on l.id = r.k
select shop.t.a from shop.t
select s.p from (select a, b from t) s (p, q)
with recursive r as (select id, a as p, 0 as q, 0 as z from t union all select id + 10, p, p, q from r where id < 30) select z from r
