select * except (a) from t
select * except 'a|b' from t
select * replace (a + b as c) from t
select * except (id, k) apply (sum) from t
select columns('^[ab]$') from t
select columns('^[ab]$') apply (toString) from t
select greatest(0, columns('^[ab]$')) as top from t
with a + b as total select id, total from t
with (select max(a) from t) as top select x, top from u
with 5 as bound select id from t where a > bound
select q + 1 as p, a * 2 as q, c from t
select (a + 1 as p) * 2 as q, p + b as r from t
select b as a, a + 1 as q from t
select a + 1 as a from t where a > 4
select id from t prewhere a > 3
select id from t order by a, id limit 1 by k
select id from t order by a, id limit 1 by k limit 2
select id, e from t array join [a, b] as e
select id from t array join range(toUInt8(assumeNotNull(a))) as e
select id, list from (select id, [a, b] as list from t) array join list
select id, e, f from t left array join [a, 1] as e, [b, 2] as f
select id from (select id, arrayJoin(range(toUInt8(assumeNotNull(a)))) as e from t)
select arrayMap(a -> a + b, [1, c]) as list from t
select pair.1 as p from (select (a, 1) as pair, b from t)
select sumIf(a, b > 3) as total, quantileExact(0.5)(c) as middle from t
select k, argMax(a, id) as last from t group by all
select a, x from t any left join u using id
select a from t left semi join u on t.b = u.x
select x from u global join t using (id) where a > 3
select x, a from u asof join t on u.k = t.k and u.id >= t.id
with o as (select a from t) select x from u where x in o
select id from v where (id, k, a, b, c) in shop.t
select a from view(select * from t where b > 3)
~select a from merge('shop', '^t$')
select cityHash64(*) as h from t
select tuple(*) as whole from t
select t.a from t as s
select id from t qualify row_number() over (partition by k order by a, id) = 1
select a from t settings max_threads = 1
