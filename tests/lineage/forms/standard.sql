-- DuckDB and PostgreSQL. A line that starts with ~ is traced more widely than it has to be.
select a, x from t natural join u
select * from t natural left join (select id, x as b from u) s
select count(*) as n from t natural join v
select x from u natural join (select * from t) s
select * from (select * from t join (select id, x from u) s using (id)) r (p, q, w)
select a from t full join u using (k)
select x, z from u, lateral (select a + x as z from t where t.id = u.id) s
select id, z from t cross join lateral (select a + b as z) s
select id, z from t left join lateral (select max(x) as z from u where x < a) s on true
select id, g from t, generate_series(1, a) as s (g)
select id, e from t, unnest(array[a, b]) as s (e)
select id, e, n from t, unnest(array[a, b]) with ordinality as s (e, n)
select id from (select id, unnest(array_agg(a)) as e from t group by id, b) s
select id, z from t, lateral (values (a), (b)) as s (z)
select x from u where not exists (select 1 from t where t.k = u.k and a > y)
select id from t where exists (select 1 from u where x = a)
select id from v where exists (select 1 from t where t.id = v.k and a > 4)
select id, (select sum(x) from u where y > b) as total, c from t
select x from u where x > all (select a from t where k = 1)
select x from u where x = any (select a from t)
select p, c from t as s (i, j, p)
select q from (select * from t) s (i, j, p, q, r)
with o (i, j, p) as (select * from t) select p from o
with o (p, q) as (select a, b from t) select q from o
~select t::text as whole from t
select id, to_json(s)::text as whole from (select id, a from t) s
select (s).a from t s
~select (r).a as p from (select s as r from t s) o
select count(t.*) as n from t
select j.a from (t join u using (id, k)) j
select a, y from v join (select id, y from u) s using (id) where id in (select k from t)
select w.x from u w join (t join u on t.a = u.x) on w.id = t.id
select array_agg(a order by b, id)::text as list from t
select array_agg(id)::text as list from (select * from t order by a, id) s
select array(select id from t order by a, id)::text as list
select percentile_disc(0.5) within group (order by a) as middle from t
select id from t order by a, id offset 3
select id from t order by a, id fetch first 3 rows only
select a, b from t union all select x, y from u order by 2, 1 limit 4
select p from (select a as p, b as q from t union all select x, y from u order by q, p limit 4) s
select date_trunc(grain, timestamp '2024-05-17') as day from (select case when a > 4 then 'year' else 'month' end as grain from t) s
with recursive r (n, p) as (select id, a from t where k = 1 union select n + 1, p + b from r join t on t.id = r.n) select n from r
select sum(a) as a from t having sum(b) > 0
select b as a, count(*) as n from t group by a, b
select count(*) as n from (select * from t group by 1, 2, 3, 4, 5) s
table t
