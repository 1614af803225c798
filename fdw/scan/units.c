/*
 * units.c
 *		Decides which shards each statement of a scan reads.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/plancache.h"

#include "fdw/jobs/selection.h"
#include "fdw/scan/fanout.h"

/* One table of a join, while the units are listed. */
typedef struct Member
{
	const QueryTable *table;
	const Routing *routing;
	bool optional; /* rows of the others count even if it has none */
	Bitmapset *survivors;
	int anchor; /* position among the members */
	int *partners;
} Member;

typedef struct Listing
{
	int nmembers;
	Member *members;
	Unit *unit; /* as far as it is chosen */
	List *units;
} Listing;

void
ms_raise_stale_plan(Oid relid, const char *change)
{
	ResetPlanCache();
	ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("the plan no longer suits the shards of \"%s\"",
						   get_rel_name(relid)),
					errdetail("Since the query was planned, %s.", change),
					errhint("Run the query again; it will be planned anew.")));
}

static size_t
unit_size(const Listing *listing)
{
	return offsetof(Unit, shards) + listing->nmembers * sizeof(Bitmapset *);
}

/* Shards are in the order of their databases. */
static Bitmapset *
shards_in_database(const Routing *routing, int db_index)
{
	Bitmapset *shards = NULL;
	int low = 0;
	int high = routing->nshards;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (routing->shards[middle].db->db_index < db_index)
			low = middle + 1;
		else
			high = middle;
	}
	while (low < routing->nshards && routing->shards[low].db->db_index == db_index)
		shards = bms_add_member(shards, low++);
	return shards;
}

/* Chooses shards for the members from the nth on, in every way that can match. */
static void
list_units(Listing *listing, int n)
{
	const Member *member = &listing->members[n];
	Unit *unit = listing->unit;
	Bitmapset *candidates;
	Bitmapset *surviving;

	if (n == listing->nmembers)
	{
		listing->units = lappend(listing->units, memcpy(palloc(unit_size(listing)),
														unit, unit_size(listing)));
		return;
	}

	if (member->table->reach == REACH_PARTNER)
		candidates = bms_make_singleton(
			member->partners[bms_singleton_member(unit->shards[member->anchor])]);
	else
		candidates = shards_in_database(member->routing, unit->driver->db->db_index);
	if (candidates == NULL && (member->optional || member->routing->broadcast))
		ms_raise_stale_plan(member->table->relid, "the rules have changed");

	/* A shard that was pruned can stand in: the filters pass none of its rows. */
	surviving = bms_intersect(candidates, member->survivors);
	if (bms_is_empty(surviving) && member->optional)
		surviving = bms_make_singleton(bms_next_member(candidates, -1));

	if (member->table->reach == REACH_ALL && !bms_is_empty(surviving))
	{
		unit->shards[n] = surviving;
		list_units(listing, n + 1);
		return;
	}
	foreach_member(shard, surviving)
	{
		unit->shards[n] = bms_make_singleton(shard);
		list_units(listing, n + 1);
	}
}

static void
find_partners(Listing *listing, Member *member)
{
	const QueryTable *table = member->table;
	Locality needed =
		table->reach == REACH_PARTNER ? LOCALITY_SHARD : LOCALITY_DATABASE;

	while (listing->members[member->anchor].table->varno != table->anchor)
		member->anchor++;
	if (ms_join_locality(listing->members[member->anchor].routing,
						 table->anchor_attnums, member->routing, table->attnums,
						 &member->partners) < needed)
		ms_raise_stale_plan(table->relid, "the rules have changed");
}

static void
check_groups_are_whole(const ShardQuery *query, const Member *driver)
{
	const Routing *routing = driver->routing;

	foreach_ptr(List, attnums, query->whole_by)
	{
		if (ms_columns_locality(routing, attnums) <
			(driver->table->reach == REACH_ALL ? LOCALITY_DATABASE : LOCALITY_SHARD))
			ms_raise_stale_plan(routing->relid, "the rules have changed");
	}
}

List *
ms_choose_units(const ShardQuery *query, const Writer *writer)
{
	Listing listing = {.nmembers = writer->ntables};
	const Member *driver;

	listing.members = palloc0(listing.nmembers * sizeof(Member));
	listing.unit = palloc0(unit_size(&listing));
	foreach_ptr(QueryTable, table, query->tables)
	{
		const WriterTable *written = &writer->tables[foreach_current_index(table)];
		Member *member = &listing.members[foreach_current_index(table)];

		member->table = table;
		member->routing = written->table->routing;
		member->optional = written->nullable;
		member->survivors =
			ms_selected_shards(member->routing, table->varno, query->conditions,
							   ms_prune(member->routing, table->varno, table->filters));
		if (table->anchor != 0)
			find_partners(&listing, member);
	}

	driver = &listing.members[0];
	foreach_member(shard, driver->survivors)
	{
		Unit *last = listing.units != NIL ? llast(listing.units) : NULL;

		listing.unit->driver = &driver->routing->shards[shard];
		if (driver->table->reach == REACH_ALL && last != NULL &&
			last->driver->db == listing.unit->driver->db)
		{
			last->shards[0] = bms_add_member(last->shards[0], shard);
			continue;
		}
		listing.unit->shards[0] = bms_make_singleton(shard);
		list_units(&listing, 1);
		if (driver->routing->broadcast)
			break;
	}

	if (list_length(listing.units) > 1)
		check_groups_are_whole(query, driver);
	return listing.units;
}
