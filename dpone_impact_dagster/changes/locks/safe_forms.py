"""How to reach the same schema without holding anyone out for long."""

_APART = "in a later phase, or under `-- dpone-impact: no transaction`"

ATTACH = (
    "First give the partition a CHECK that matches its bounds, NOT VALID, and validate it; "
    "ATTACH then skips the scan."
)
BATCHES = "On a large table, change the rows in ranges of the key, with a commit after each."
COMMIT_BETWEEN = f"Commit in between: run that statement {_APART}."
CONCURRENT_DETACH = "Use DETACH PARTITION … CONCURRENTLY."
CONCURRENT_DROP = "Use DROP INDEX CONCURRENTLY."
CONCURRENT_INDEX = "Use CREATE INDEX CONCURRENTLY."
CONCURRENT_REFRESH = "Use REFRESH MATERIALIZED VIEW CONCURRENTLY, which needs a unique index."
CONCURRENT_REINDEX = "Use REINDEX … CONCURRENTLY."
CONSTRAINT_LATER = "Add the column without the constraint, and then the constraint by itself."
DOMAIN = "Give the column the domain's base type, and add the check to the table as NOT VALID."
DOMAIN_CHECK = "Add the check to each table as NOT VALID instead, and validate it there."
FILL_LATER = (
    f"Add the column without a value, set its default for new rows, and fill the old ones {_APART}."
)
GENERATED = "Add a plain column, keep it current with a trigger, and fill the old rows later."
INDEX_PARTITIONS = (
    "Create the index ON ONLY the parent, build each partition's CONCURRENTLY, and attach them."
)
MUTATION = "Limit it to a partition where you can, and leave disk space for the new parts."
NEW_COLUMN = "Add a column of the new type, fill it, move the readers, and drop the old one."
NEW_TABLE = "Copy the rows to a new table and swap the two, or use pg_repack."
NO_OTHER = "There is no form that lets others in. Choose a quiet time."
NOT_NULL = (
    f"Add CHECK (column IS NOT NULL) NOT VALID, and validate it {_APART}; "
    "SET NOT NULL then skips the scan."
)
NOT_VALID = f"Add it NOT VALID, and run VALIDATE CONSTRAINT {_APART}."
OWN_PHASE = "Give the copy a phase of its own, so that the lock begins only at the swap."
PARTITION = "Create it as a table of its own, and then ATTACH PARTITION."
PLAIN_VACUUM = "Use a plain VACUUM, or pg_repack to give the space back."
REQUIRED_COLUMN = "Give the column a constant DEFAULT."
USING_INDEX = "Use CREATE UNIQUE INDEX CONCURRENTLY, and then add the constraint USING INDEX."
