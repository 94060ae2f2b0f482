"""PostgreSQL's functions that leave tables alone, each by its whole name. Any other can write."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words that a parenthesis follows without being a call.
SYNTAX = _names("""
    all and any array as between by case conflict cube distinct else except exists filter from
    group grouping having ilike in insert intersect is join lateral like limit materialized not
    offset on or over partition recursive repeatable returning rollup row select set sets some
    system bernoulli then to union using value values when where with zone first next overlaps
    escape only for similar placing both leading trailing cast coalesce greatest least nullif trim
    current_timestamp current_time localtimestamp bit char character decimal float interval
    numeric time timestamp timestamptz varchar varying
""")

IN_CATALOG = _names("""
    abs acos age array_agg array_append array_cat array_dims array_fill array_length array_lower
    array_ndims array_position array_positions array_prepend array_remove array_replace
    array_to_json array_to_string array_to_tsvector array_upper ascii asin atan atan2 avg bit_and
    bit_length bit_or bit_xor bool_and bool_or btrim cardinality cbrt ceil ceiling char_length
    character_length chr clock_timestamp col_description concat concat_ws convert_from convert_to
    corr cos count covar_pop covar_samp cume_dist current_database current_schema current_schemas
    current_setting currval date date_bin date_part date_trunc daterange decode degrees dense_rank
    div encode every exp extract factorial first_value float8 floor format format_type gcd
    gen_random_uuid generate_series generate_subscripts get_bit get_byte has_any_column_privilege
    has_column_privilege has_database_privilege has_function_privilege has_schema_privilege
    has_sequence_privilege has_table_privilege hashtext host initcap int4 int4range int8 int8range
    isempty isfinite json_agg json_array_elements json_array_elements_text json_array_length
    json_build_array json_build_object json_each json_each_text json_extract_path
    json_extract_path_text json_object json_object_agg json_object_keys json_populate_record
    json_populate_recordset json_strip_nulls json_to_record json_to_recordset json_to_tsvector
    json_typeof jsonb_agg jsonb_array_elements jsonb_array_elements_text jsonb_array_length
    jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text jsonb_exists
    jsonb_extract_path jsonb_extract_path_text jsonb_insert jsonb_object jsonb_object_agg
    jsonb_object_keys jsonb_path_exists jsonb_path_match jsonb_path_query jsonb_path_query_array
    jsonb_path_query_first jsonb_populate_record jsonb_populate_recordset jsonb_pretty jsonb_set
    jsonb_set_lax jsonb_strip_nulls jsonb_to_record jsonb_to_recordset jsonb_to_tsvector
    jsonb_typeof justify_days justify_hours justify_interval lag last_value lastval lcm lead left
    length ln log log10 lower lpad ltrim make_date make_interval make_time make_timestamp
    make_timestamptz max md5 min mod mode nextval normalize now nth_value ntile num_nonnulls
    num_nulls numrange obj_description octet_length overlay percent_rank percentile_cont
    percentile_disc pg_advisory_lock pg_advisory_lock_shared pg_advisory_unlock
    pg_advisory_unlock_all pg_advisory_unlock_shared pg_advisory_xact_lock
    pg_advisory_xact_lock_shared pg_backend_pid pg_column_size pg_current_xact_id pg_database_size
    pg_get_constraintdef pg_get_expr pg_get_function_arguments pg_get_function_identity_arguments
    pg_get_function_result pg_get_functiondef pg_get_indexdef pg_get_partkeydef pg_get_ruledef
    pg_get_serial_sequence pg_get_triggerdef pg_get_userbyid pg_get_viewdef pg_has_role
    pg_indexes_size pg_notify pg_relation_size pg_size_pretty pg_sleep pg_table_is_visible
    pg_table_size pg_total_relation_size pg_trigger_depth pg_try_advisory_lock
    pg_try_advisory_lock_shared pg_try_advisory_xact_lock pg_try_advisory_xact_lock_shared
    pg_typeof phraseto_tsquery pi plainto_tsquery point position pow power quote_ident
    quote_literal quote_nullable radians random rank regexp_count regexp_instr regexp_like
    regexp_match regexp_matches regexp_replace regexp_split_to_array regexp_split_to_table
    regexp_substr regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx
    regr_sxy regr_syy repeat replace reverse right round row_number row_to_json rpad rtrim scale
    set_bit set_byte setweight sha224 sha256 sha384 sha512 sign sin split_part sqrt starts_with
    statement_timestamp stddev stddev_pop stddev_samp string_agg string_to_array string_to_table
    strpos substr substring sum tan text timeofday timezone to_char to_date to_hex to_json
    to_jsonb to_number to_regclass to_regnamespace to_regproc to_regprocedure to_regrole
    to_regtype to_timestamp to_tsquery to_tsvector transaction_timestamp translate trunc ts_rank
    tsrange tstzrange txid_current unnest upper var_pop var_samp variance version
    websearch_to_tsquery width_bucket
""")
SINCE_VERSION_16 = frozenset({"any_value", "json_array", "json_arrayagg", "uuidv4", "uuidv7"})

# Of pgcrypto, uuid-ossp, hstore, pg_trgm, unaccent, ltree, TimescaleDB and PostGIS.
IN_EXTENSIONS = _names("""
    crypt digest gen_random_bytes gen_random_uuid gen_salt hmac uuid_generate_v1
    uuid_generate_v1mc uuid_generate_v3 uuid_generate_v4 uuid_generate_v5 hstore similarity
    unaccent ltree2text nlevel subltree subpath text2ltree time_bucket st_area st_asgeojson
    st_astext st_buffer st_centroid st_contains st_distance st_dwithin st_geogfromtext
    st_geomfromgeojson st_geomfromtext st_intersects st_isvalid st_length st_makepoint
    st_makevalid st_multi st_point st_setsrid st_srid st_transform st_union st_within st_x st_y
""")
# Trigger functions in C, which only set columns of the row that is being written.
COLUMN_FILLERS = ("tsvector_update_trigger", "tsvector_update_trigger_column", "moddatetime")
EXTENSION_SCHEMAS = ("", "public", "extensions")
