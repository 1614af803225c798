/*
 * prune.c
 *		Works out which shards a query's conditions leave.
 *
 * Conditions narrow a set of rules, not of shards, because the two keys must
 * agree on one rule.  Whatever is not understood narrows nothing.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "fdw/compat.h"
#include "routing/key.h"
#include "routing/match.h"
#include "routing/scheme.h"

typedef struct Pruner
{
	const Routing *routing;
	Index varno;
} Pruner;

/* "key op constant", for any one of some constants; none of them is NULL. */
typedef struct Comparison
{
	bool by_day; /* the key is cast to date */
	StrategyNumber strategy;
	Oid type; /* as the operator takes the constants */
	Oid collation;
	int nconstants;
	Datum *constants;
} Comparison;

/* The values that each group or shard has been dealt so far. */
typedef struct Deal
{
	const RuleIndex *index;
	bool by_group;
	List **hands;
	int position;
} Deal;

static Bitmapset *narrow(const Pruner *pruner, List *clauses, Bitmapset *rules);

static Node *
strip_relabeling(Node *expr)
{
	while (IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return expr;
}

/* Is this the key, perhaps under casts that keep its order? */
static bool
is_key(const Pruner *pruner, const RoutingKey *key, Node *expr, bool *by_day)
{
	check_stack_depth();
	expr = strip_relabeling(expr);
	if (IsA(expr, Var))
	{
		const Var *var = (Var *) expr;

		return (Index) var->varno == pruner->varno && var->varlevelsup == 0 &&
			   var->varattno == key->attnum;
	}
	if (!IsA(expr, FuncExpr))
		return false;

	switch (((FuncExpr *) expr)->funcid)
	{
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
			*by_day = key->type != DATEOID;
			break;
		case F_INT4_INT2:
		case F_INT8_INT2:
		case F_INT8_INT4:
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
		case F_TIMESTAMP_DATE:
			break;
		default:
			return false;
	}
	return is_key(pruner, key, linitial(((FuncExpr *) expr)->args), by_day);
}

/* Fills in what the operator means with the key on its left; false if unknown. */
static bool
read_operator(const RoutingKey *key, Oid opno, bool key_on_right,
			  Comparison *comparison)
{
	Oid key_type;
	Oid family;

	if (key_on_right && !OidIsValid(opno = get_commutator(opno)))
		return false;
	op_input_types(opno, &key_type, &comparison->type);
	if (ms_key_class(key_type) != key->algorithm->key_class)
		return false;
	family = lookup_type_cache(key_type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	comparison->strategy = (StrategyNumber) get_op_opfamily_strategy(opno, family);
	return ms_key_has_ordinals(key) ? comparison->strategy != InvalidStrategy :
									  comparison->strategy == BTEqualStrategyNumber;
}

static bool
read_constants(List *exprs, Comparison *comparison)
{
	comparison->constants = palloc(sizeof(Datum) * list_length(exprs));
	foreach_ptr(Node, expr, exprs)
	{
		const Const *constant = (Const *) strip_relabeling(expr);

		if (!IsA(constant, Const))
			return false;
		if (!constant->constisnull)
			comparison->constants[comparison->nconstants++] = constant->constvalue;
	}
	return true;
}

static bool
read_array(Node *expr, Comparison *comparison)
{
	ArrayType *array;
	const TypeCacheEntry *element;
	bool *nulls;
	int count;

	expr = strip_relabeling(expr);
	if (IsA(expr, ArrayExpr) && !((ArrayExpr *) expr)->multidims)
		return read_constants(((ArrayExpr *) expr)->elements, comparison);
	if (!IsA(expr, Const))
		return false;
	if (((Const *) expr)->constisnull)
		return true;

	array = DatumGetArrayTypeP(((Const *) expr)->constvalue);
	element = lookup_type_cache(ARR_ELEMTYPE(array), 0);
	deconstruct_array(array, element->type_id, element->typlen, element->typbyval,
					  element->typalign, &comparison->constants, &nulls, &count);
	for (int i = 0; i < count; i++)
	{
		if (!nulls[i])
			comparison->constants[comparison->nconstants++] = comparison->constants[i];
	}
	return true;
}

static bool
read_comparison(const Pruner *pruner, const RoutingKey *key, Node *clause,
				Comparison *comparison)
{
	*comparison = (Comparison){};
	if (IsA(clause, ScalarArrayOpExpr))
	{
		const ScalarArrayOpExpr *any = (ScalarArrayOpExpr *) clause;

		comparison->collation = any->inputcollid;
		return any->useOr &&
			   is_key(pruner, key, linitial(any->args), &comparison->by_day) &&
			   read_operator(key, any->opno, false, comparison) &&
			   read_array(lsecond(any->args), comparison);
	}
	if (IsA(clause, OpExpr) && list_length(((OpExpr *) clause)->args) == 2)
	{
		const OpExpr *op = (OpExpr *) clause;
		int side = IsA(strip_relabeling(linitial(op->args)), Const) ? 1 : 0;

		comparison->collation = op->inputcollid;
		return is_key(pruner, key, list_nth(op->args, side), &comparison->by_day) &&
			   read_operator(key, op->opno, side == 1, comparison) &&
			   read_constants(list_make1(list_nth(op->args, 1 - side)), comparison);
	}
	return false;
}

/* Visits the rules for the key's values within bounds that satisfy one constant. */
static void
search_constant(const RuleSearch *search, const Comparison *comparison, Datum constant,
				Span bounds)
{
	KeyValue value;

	if (ms_key_has_ordinals(search->key))
	{
		ms_key_restrict(search->key, comparison->by_day, comparison->strategy, constant,
						comparison->type, &bounds);
		ms_search_ordinals(search, bounds);
	}
	else if (ms_key_equal_value(search->key, constant, comparison->type,
								comparison->collation, &value))
		ms_search_value(search, &value);
	else
		ms_search_all(search);
}

/*
 * The ordinals that single comparisons leave, taken together: two bounds can
 * pin down a hashed key where neither does alone.  Returns all other
 * comparisons of the key.
 */
static List *
gather_comparisons(const Pruner *pruner, const RoutingKey *key, List *clauses,
				   Span *bounds, bool *bounded)
{
	List *others = NIL;

	*bounds = ms_key_domain(key);
	*bounded = false;
	foreach_ptr(Node, clause, clauses)
	{
		Comparison comparison;

		if (!read_comparison(pruner, key, clause, &comparison))
			continue;
		if (comparison.nconstants == 1 && ms_key_has_ordinals(key))
		{
			ms_key_restrict(key, comparison.by_day, comparison.strategy,
							comparison.constants[0], comparison.type, bounds);
			*bounded = true;
		}
		else
			others = lappend(others, memcpy(palloc(sizeof(Comparison)), &comparison,
											sizeof(Comparison)));
	}
	return others;
}

static Bitmapset *
narrow_by_key(const Pruner *pruner, const RoutingKey *key, List *clauses,
			  Bitmapset *rules)
{
	Bitmapset *found = NULL;
	RuleSearch search = {pruner->routing, key, rules, ms_collect_rules,
						 (void *) &found};
	Span bounds;
	bool bounded;
	List *comparisons;

	if (!ms_has_key(key) || bms_is_empty(rules))
		return rules;
	comparisons = gather_comparisons(pruner, key, clauses, &bounds, &bounded);
	if (comparisons == NIL && bounded)
	{
		ms_search_ordinals(&search, bounds);
		return bms_int_members(found, rules);
	}
	foreach_ptr(Comparison, comparison, comparisons)
	{
		found = NULL;
		search.within = rules;
		for (int i = 0; i < comparison->nconstants; i++)
			search_constant(&search, comparison, comparison->constants[i], bounds);
		rules = bms_int_members(found, rules);
	}
	return rules;
}

static Bitmapset *
narrow_by_any(const Pruner *pruner, List *arms, Bitmapset *rules)
{
	Bitmapset *found = NULL;

	foreach_ptr(Node, arm, arms)
	{
		Bitmapset *matching = narrow(pruner, list_make1(arm), rules);

		if (matching == rules)
			return rules;
		found = bms_join(found, matching);
	}
	return found;
}

static List *
flatten_and(List *clauses, List *flat)
{
	check_stack_depth();
	foreach_ptr(Node, clause, clauses)
		flat = is_andclause(clause) ? flatten_and(((BoolExpr *) clause)->args, flat) :
									  lappend(flat, clause);
	return flat;
}

/* Returns either the very set that it was given, unchanged, or a new one. */
static Bitmapset *
narrow(const Pruner *pruner, List *clauses, Bitmapset *rules)
{
	clauses = flatten_and(clauses, NIL);

	/* The db_key goes first, since it spares the table_key whole groups. */
	rules = narrow_by_key(pruner, &pruner->routing->db_key, clauses, rules);
	rules = narrow_by_key(pruner, &pruner->routing->table_key, clauses, rules);
	foreach_ptr(Node, clause, clauses)
	{
		if (is_orclause(clause))
			rules = narrow_by_any(pruner, ((BoolExpr *) clause)->args, rules);
		else if (IsA(clause, Const) && (((Const *) clause)->constisnull ||
										!DatumGetBool(((Const *) clause)->constvalue)))
			return NULL;
	}
	return rules;
}

Bitmapset *
ms_prune(const Routing *routing, Index varno, List *clauses)
{
	Pruner pruner = {routing, varno};
	Bitmapset *all = ms_all_rules(routing);
	Bitmapset *rules = narrow(&pruner, clauses, all);

	if (rules == all)
		return bms_add_range(NULL, 0, routing->nshards - 1);
	return ms_shards_of_rules(routing, rules);
}

static void
deal_to(Deal *deal, int hand)
{
	List *values = deal->hands[hand];

	if (values == NIL || llast_int(values) != deal->position)
		deal->hands[hand] = lappend_int(values, deal->position);
}

static void
deal_value(int first, int end, void *arg)
{
	Deal *deal = arg;
	const RuleIndex *index = deal->index;

	while (first < end)
	{
		const Rule *rule = &index->rules[first];

		deal_to(deal, deal->by_group ? rule->group : rule->shard);
		first = deal->by_group ? index->groups[rule->group].end : first + 1;
	}
}

static List *
merge_positions(List *a, List *b)
{
	List *merged = NIL;
	int i = 0;
	int j = 0;

	if (a == NIL || a == b)
		return b;
	while (i < list_length(a) || j < list_length(b))
	{
		int x = i < list_length(a) ? list_nth_int(a, i) : INT_MAX;
		int y = j < list_length(b) ? list_nth_int(b, j) : INT_MAX;

		merged = lappend_int(merged, Min(x, y));
		i += x <= y;
		j += y <= x;
	}
	return merged;
}

/* Can "key = value" of this type and collation tell where a row is? */
static bool
equality_places(const RoutingKey *key, Oid type, Oid collation)
{
	if (ms_key_class(type) != key->algorithm->key_class)
		return false;
	return ms_key_has_ordinals(key) || ms_key_equality_is_exact(key, type, collation);
}

List **
ms_split_values(const Routing *routing, AttrNumber attnum, Oid type, Oid collation,
				const Datum *values, int nvalues)
{
	const RuleIndex *index = routing->rules;
	const RoutingKey *key =
		attnum == routing->table_key.attnum ? &routing->table_key : &routing->db_key;
	Comparison equality = {false, BTEqualStrategyNumber, getBaseType(type), collation};
	Deal deal = {index, key == &routing->db_key};
	RuleSearch search = {routing, key, NULL, deal_value, &deal};
	Span domain;
	List **shares;

	if (!ms_has_key(key) || attnum != key->attnum ||
		!equality_places(key, equality.type, collation))
		return NULL;

	domain = ms_key_domain(key);
	deal.hands = (List **) palloc0(sizeof(List *) *
								   (deal.by_group ? index->ngroups : routing->nshards));
	for (deal.position = 0; deal.position < nvalues; deal.position++)
	{
		Bitmapset *within = NULL;

		/* One column can be both keys. */
		if (!deal.by_group && attnum == routing->db_key.attnum)
		{
			RuleSearch by_database = {routing, &routing->db_key, NULL, ms_collect_rules,
									  (void *) &within};

			search_constant(&by_database, &equality, values[deal.position], domain);
			if (within == NULL)
				continue;
		}
		search.within = within;
		search_constant(&search, &equality, values[deal.position], domain);
		bms_free(within);
	}
	if (!deal.by_group)
		return deal.hands;

	shares = (List **) palloc0(sizeof(List *) * routing->nshards);
	for (int i = 0; i < index->ngroups; i++)
	{
		for (int j = index->groups[i].first; deal.hands[i] && j < index->groups[i].end;
			 j++)
			shares[index->rules[j].shard] =
				merge_positions(shares[index->rules[j].shard], deal.hands[i]);
	}
	return shares;
}
