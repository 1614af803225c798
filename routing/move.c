/*
 * move.c
 *		A table whose rows are on their way from one set of rules to another.
 */
#include "postgres.h"

#include "catalog/pg_foreign_table.h"
#include "foreign/foreign.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "fdw/compat.h"
#include "routing/access.h"
#include "routing/catalog.h"
#include "routing/match.h"
#include "routing/move.h"
#include "routing/scheme.h"

/* In the order of MoveState. */
static const char *const states[] = {"frozen", "mirrored", "switched", "abandoned",
									 NULL};

static void
check_state(DefElem *option)
{
	(void) ms_option_choice(option, states);
}

static void
check_number(DefElem *option)
{
	(void) ms_option_integer(option, 0, PG_INT64_MAX);
}

const OptionSpec ms_move_options[] = {
	{"draft", ForeignTableRelationId, ms_check_bool},
	{"move_state", ForeignTableRelationId, check_state},
	{"move_partner", ForeignTableRelationId, ms_check_not_empty},
	{"move_count", ForeignTableRelationId, check_number},
	{"moved_at", ForeignTableRelationId, check_number},
	{NULL}};

static void
check_movable(const Routing *routing, Oid relid)
{
	const char *problem = routing->broadcast ? "it is a broadcast table" :
						  !routing->verified ? "its routing is not verified" :
						  routing->live		 ? "MySQL has the last word on its rules" :
						  routing->nshards == 0 ? "it has no rules" :
												  NULL;

	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot reshard with \"%s\": %s", get_rel_name(relid), problem),
				routing->live ? errhint("Call mysql_shard.sync_rules(), and drop the "
										"option table_pattern or rule_table.") :
								0);
}

/* The draft's options and rules, as they apply to the table's columns. */
static const Routing *
read_draft(const Routing *routing, Oid draft)
{
	Routing *drafted;

	LockRelationOid(draft, AccessShareLock);
	if (!ms_is_shard_table(draft) ||
		GetForeignTable(draft)->serverid != routing->server ||
		get_rel_namespace(draft) != get_rel_namespace(routing->relid) ||
		!ms_option_bool(GetForeignTable(draft)->options, "draft", false))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("the new rules of \"%s\" must be in a draft of the same schema "
					   "and server",
					   get_rel_name(routing->relid)),
				errhint("Make one with mysql_shard.create_draft()."));

	drafted = ms_scheme_read(routing->relid, GetForeignTable(draft)->options);
	ms_scheme_bind(drafted);
	ms_rules_attach(drafted, ms_read_rules(draft), routing->rules->databases);
	check_movable(drafted, draft);
	return drafted;
}

static List *
add_shards(List *rules, const Routing *routing)
{
	for (int i = 0; i < routing->nshards; i++)
	{
		Rule *rule = palloc0(sizeof(Rule));

		rule->db_index = routing->shards[i].db->db_index;
		rule->table_name = routing->shards[i].table_name;
		rules = lappend(rules, rule);
	}
	return rules;
}

static int
compare_shards(const void *a, const void *b)
{
	const Shard *x = a;
	const Shard *y = b;

	if (x->db != y->db)
		return ms_compare(x->db->db_index, y->db->db_index);
	return strcmp(x->table_name, y->table_name);
}

/* All rules of both have one period, so its shards are in the order of their names. */
static MoveSide
number_side(const Routing *routing, const Routing *both)
{
	MoveSide side = {routing, palloc(routing->nshards * sizeof(int)),
					 palloc(both->nshards * sizeof(int))};

	memset(side.from_both, -1, both->nshards * sizeof(int));
	for (int i = 0; i < routing->nshards; i++)
	{
		const Shard *found = bsearch(&routing->shards[i], both->shards, both->nshards,
									 sizeof(Shard), compare_shards);

		side.to_both[i] = (int) (found - both->shards);
		side.from_both[side.to_both[i]] = i;
	}
	return side;
}

static bool
same_results(const RoutingKey *a, const RoutingKey *b)
{
	return a->attnum == b->attnum &&
		   (!ms_has_key(a) ||
			(ms_algorithms_agree(a, b) &&
			 a->algorithm->method->reduce == b->algorithm->method->reduce));
}

/* Does what a key leaves under one count tell what it leaves under the other? */
static bool
refines(const RoutingKey *key, int32 fine, int32 coarse)
{
	return fine == coarse || (fine > 0 && coarse > 0 && fine % coarse == 0 &&
							  key->algorithm->method->reduce == NULL);
}

/* Is it certain that this shard of active has all rows of another routing's rule? */
static bool
holds_all_of(const Routing *active, int shard, const Routing *other, const Rule *rule)
{
	int32 fine = ms_has_key(&other->table_key) ? other->table_key.algorithm->count : 0;
	int32 coarse = fine > 0 ? active->table_key.algorithm->count : 0;
	const RuleGroup *own = &other->rules->groups[rule->group];
	Span periods = rule->periods;

	if (ms_has_key(&active->table_key) &&
		!refines(&active->table_key, fine, active->table_key.algorithm->count))
		return false;
	if (fine != coarse)
	{
		if (periods.low != periods.high)
			return false;
		periods.low = periods.high = (int32) periods.low % coarse;
	}

	foreach_int(db_count, active->rules->db_counts)
	{
		bool settled = refines(&active->db_key, own->db_count, db_count);

		for (int i = 0; i < active->rules->ngroups; i++)
		{
			const RuleGroup *group = &active->rules->groups[i];

			if (group->db_count != db_count ||
				(settled && db_count > 0 &&
				 group->db_index != own->db_index % db_count))
				continue;
			foreach_covering(covering, active->rules, group, periods)
			{
				if (covering->shard != shard)
					return false;
			}
		}
	}
	return true;
}

/* Twins that lie only in tables which queries do not read need no hiding. */
static bool
may_hold_twins(const MoveSide *active, const MoveSide *other)
{
	const RuleIndex *index = other->routing->rules;
	bool comparable =
		same_results(&active->routing->db_key, &other->routing->db_key) &&
		same_results(&active->routing->table_key, &other->routing->table_key);

	for (int i = 0; i < index->nrules; i++)
	{
		int shard = active->from_both[other->to_both[index->rules[i].shard]];

		if (shard >= 0 &&
			!(comparable &&
			  holds_all_of(active->routing, shard, other->routing, &index->rules[i])))
			return true;
	}
	return false;
}

static Bitmapset *
add_keys(Bitmapset *attnums, const Routing *routing)
{
	attnums = bms_add_member(attnums, routing->db_key.attnum);
	attnums = bms_add_member(attnums, routing->table_key.attnum);
	return bms_del_member(attnums, InvalidAttrNumber);
}

Move *
ms_move_read(const Routing *routing, Oid draft, MoveState state)
{
	Routing *both = ms_scheme_read(routing->relid, NIL);
	Move *move = palloc0(sizeof(Move));
	MoveSide *active = state == MOVE_SWITCHED ? &move->to : &move->from;
	MoveSide *other = state == MOVE_SWITCHED ? &move->from : &move->to;
	const Routing *drafted;

	ms_refuse_draft(routing);
	check_movable(routing, routing->relid);
	drafted = read_draft(routing, draft);
	ms_rules_attach(both, add_shards(add_shards(NIL, routing), drafted),
					routing->rules->databases);

	*active = number_side(routing, both);
	*other = number_side(drafted, both);
	move->state = state;
	move->active = active;
	move->both = both;
	move->keys = add_keys(add_keys(NULL, routing), drafted);
	move->hides_rows = may_hold_twins(active, other);
	return move;
}

void
ms_move_attach(Routing *routing, List *options)
{
	DefElem *state = ms_find_option(options, "move_state");
	DefElem *moved_at = ms_find_option(options, "moved_at");
	const char *partner = ms_option(options, "move_partner");
	Oid draft = InvalidOid;

	routing->draft = ms_option_bool(options, "draft", false);
	if (moved_at != NULL)
		routing->moved_at = ms_option_integer(moved_at, 0, PG_INT64_MAX);
	if (state == NULL)
		return;

	if (partner != NULL)
		draft = get_relname_relid(partner, get_rel_namespace(routing->relid));
	if (!OidIsValid(draft))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("\"%s\" is being resharded, but its draft is gone",
					   get_rel_name(routing->relid)),
				errhint("Keep it in the table's schema, under the name in the table's "
						"option move_partner."));
	routing->move =
		ms_move_read(routing, draft, (MoveState) ms_option_choice(state, states));
}

void
ms_refuse_draft(const Routing *routing)
{
	if (routing->draft)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is a draft, which has rules but no rows",
					   get_rel_name(routing->relid)),
				errhint("Give it to mysql_shard.reshard(), after the table."));
}

void
ms_refuse_moving(Oid relid)
{
	/* A dump may have been made in the middle of a move. */
	if (check_function_bodies &&
		ms_find_option(GetForeignTable(relid)->options, "move_partner") != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot change \"%s\" or its rules while rows are being moved",
					   get_rel_name(relid)),
				errhint("Finish or abandon the resharding first."));
}

static bool
fits(const MoveSide *side, int shard, const Datum *values, const bool *isnull)
{
	return side->from_both[shard] >= 0 &&
		   ms_row_fits(side->routing, side->from_both[shard], values, isnull);
}

bool
ms_is_copy(const Move *move, int shard, const Datum *values, const bool *isnull)
{
	return !fits(&move->from, shard, values, isnull) &&
		   fits(&move->to, shard, values, isnull);
}

bool
ms_is_twin(const Routing *routing, int own_shard, const Datum *values,
		   const bool *isnull)
{
	const Move *move = routing->move;

	return ms_hides_rows(routing) && !ms_row_fits(routing, own_shard, values, isnull) &&
		   fits(move->active == &move->from ? &move->to : &move->from,
				move->active->to_both[own_shard], values, isnull);
}

static void
report_unmovable(const Move *move, int shard, const Datum *values, const bool *isnull,
				 const char *detail, const char *hint)
{
	const Shard *home = &move->both->shards[shard];

	ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
			errmsg("cannot move the row with %s out of %s.%s",
				   ms_describe_keys(move->from.routing, values, isnull),
				   home->db->dbname, home->table_name),
			errdetail_internal("%s", detail), errhint("%s", hint));
}

int
ms_destination(const Move *move, int shard, const Datum *values, const bool *isnull)
{
	int destination;

	if (fits(&move->to, shard, values, isnull))
		return STAYS;
	if (!fits(&move->from, shard, values, isnull))
	{
		/* It is misplaced, and still will be. */
		if (move->to.from_both[shard] >= 0)
			return STAYS;
		report_unmovable(
			move, shard, values, isnull,
			"The old rules do not put it there, and the new ones give that "
			"table up.",
			"Find such rows with mysql_shard.check(), and move them first.");
	}

	destination = move->to.to_both[ms_route_row(move->to.routing, values, isnull)];
	if (fits(&move->from, destination, values, isnull))
		report_unmovable(move, shard, values, isnull,
						 "The old rules allow it in its new shard too.",
						 "Abandon the resharding, and set the option key_time_zone.");
	return destination;
}
