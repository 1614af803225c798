-- The lines of the plan of :query that say what the shards were asked.
\set ECHO none
EXPLAIN (VERBOSE, COSTS OFF) :query \g (format=unaligned) | grep -oE '(Shards|Merge|Remote SQL): .*' | fold -s -w 84 | sed 's/^/    /'
\echo
\set ECHO queries
