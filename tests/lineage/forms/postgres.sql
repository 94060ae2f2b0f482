select row_to_json(t)::text as whole from t
select (t).* from t
select row(t.*)::text as whole from t
select id from (select id, generate_series(1, a) from t) s
select id from (select id, jsonb_array_elements(to_jsonb(array_fill(1, array[a::int + 1]))) from t) s
select key, value from t, jsonb_each(to_jsonb(t))
select p from t, jsonb_to_record(jsonb_build_object('p', a)) as r (p int)
select sum from (select sum(a), max(b) from t) s
select a from (select a::text, b from t) s
select count(*) as n from t where t is not null
select "A" from (select a as "A", b as a from t) s
select * from (select * from u join t using (k, id)) s (p, q, w, z, r)
select *, 1 as extra from t
select extra from t, (select x as extra from u) s
select id from only t where a > 2 for update
