from t
from t select a where b > 2
select p: a + 1, q: b from t
select * exclude (a) from t
select * exclude (t.k, u.id, u.k) from t join u on t.id = u.id
select * replace (a + b as c) from t
select * replace (0 as c) from t
select * rename (a as p) from t
select p from (select * rename (a as p) from t)
select t.* exclude (id, k), u.* from t join u using (id)
select * like 'a%' from t
select * not ilike '_' from t
select * similar to '[ab]' from t
select * ~ '[ab]' from t
select * glob '[bc]' from t
select columns('^[ab]$') from t
select columns(['a', 'c']) from t
select columns(lambda n: n like 'b%' or n = 'c') from t
select columns(lambda n: n not in ('a', 'id')) from t
select max(columns(* exclude (id, k))) from t
select columns('^[ab]') + c from t
select max(columns('^([ab])$')) as "top_\1" from t
select top_a from (select max(columns('^[ab]$')) as "top_\0" from t)
select id from t where columns('^[ab]$') > 2
select greatest(*columns('^[ab]$')) as top from t
select greatest(unpack(columns('^[ab]$'))) as top, c from t
select hash(*columns(*)) as h from t
~select id from t order by columns('^[ab]$'), id limit 3
select #3 as p from t
select #5 as p from t
select k, b, sum(a) as total from t group by all
select total from (select k, sum(a) + 1 as total, max(c) as top from t group by all)
~select n from (select * exclude (id, a, b), count(*) as n from t group by all)
~select id from (select a, b, id from t order by all limit 3)
select id from t qualify row_number() over (partition by k order by a, id) = 1
select id, rank() over (order by a) as place from t qualify place < 4
select a + 1 as p, p * 2 as q, c from t
select q from (select a + 1 as p, p * b as q from t)
select id, a + b as p from t where p > 8
select k, sum(b) as a from t group by k having a > 20
~select b as a, a + 1 as q from t
select * from t join u on t.id = u.id
select k_1, id_1 from (select * from u join t on t.id = u.k)
select a_1 from (select * from t join v on t.id = v.k)
select a from (select * from t join v on t.id = v.k)
select a, x from t positional join u
select t.id, x from t asof join (select id as x from u) s on t.a >= s.x
select x from u asof join t using (k, id)
select * from u semi join t on a = x
select * from u anti join t using (k)
select x, z from u, (select max(a) as z from t where t.k = u.k)
select id, z from t, (select a + 1 as z)
select * from t union all by name select * from u
select * from v union all by name select * from t
select a from (select b, a from t union all by name select x as a, y as b from u)
select a from (select a, b from t union by name select x as a from u)
select * from (select k, a, b from t) pivot (sum(a) for k in (0, 1, 2))
~select "1" from t pivot (sum(a) for k in (0, 1, 2))
select * from t pivot (sum(a) as total, max(c) as top for k in (0 as zero, 1 as one) group by b)
pivot t on k in (0, 1) using sum(a) group by b
pivot t on k in (0, 1) using sum(a)
with o as (select k, a, b from t) pivot o on k in (0, 1) using count(*)
select * from t unpivot (amount for kind in (a, b))
select id, amount from t unpivot include nulls (amount for kind in (a, b))
unpivot t on a, b into name kind value amount
select id, value from (unpivot t on columns(* exclude (id, k)))
select {'p': a, 'q': b} as s from t
select s.p from (select {'p': a, 'q': 1} as s, c from t)
select s.* from (select struct_pack(p := a, q := b) as s from t)
select unnest(s) from (select {'p': a, 'q': b} as s from t)
~select s.* from (select t as s from t)
~select a from (select unnest(t) from t)
select list_transform([1, 2], lambda a: a + b) as list from t
select list_transform([a, 2], lambda e: e + b) as list from t
select list_filter([{'a': b}], lambda e: e.a > 3) as list from t
select [a + b for a in [1, c] if a > 0] as list from t
select a.abs() as p, t.b.abs().sqrt() as q from t
select coalesce(j -> 'p', '0') as p from (select to_json({'p': a}) as j, b from (from t))
select e from (select id, [a, b] as list from t) s, unnest(s.list) as l (e)
select id from (select id, unnest(range(a)) from t)
select id, range from t, range(a)
select first(a order by b, id) as p, arg_max(c, id) as q from t
select row_number() over () as n, id from (from t order by a, id)
select date '2024-01-01' + interval (a) day as day from t
select id from t where a in [b, c]
select id from t where exists (from u where x = a)
from t where id < 9 union all from t where id >= 9
with o as materialized (from t) select "A" from O
