/*
 * backward.c
 *		Steers around a fault in MySQL's backward index scans.
 *
 * With KEY (a) and PRIMARY KEY (id), MySQL answers
 *
 *		WHERE a IN (1, 2) ORDER BY a DESC, id DESC LIMIT 1
 *
 * with the least id: under a LIMIT it reads an index range that holds a single
 * value forwards.  So the writer notes which conditions can make such a range,
 * and where a sort key has one, asks for an order that no index gives.
 */
#include "postgres.h"

#include "pushdown/write/writer.h"

typedef struct Bound
{
	const Var *column;
	Comparison comparison;
	const char *literal;
} Bound;

void
ms_note_bound(Writer *writer, const Fragment *operand, Comparison comparison,
			  const char *literal)
{
	Bound *bound;

	if (operand->column == NULL || operand->source->flavor != FLAVOR_MYSQL)
		return;
	bound = palloc(sizeof(Bound));
	*bound = (Bound){operand->var, comparison, literal};
	writer->bounds = lappend(writer->bounds, bound);
}

/* MySQL applies a column's bounds to the columns that it equals, as well. */
static bool
bounds_column(const Writer *writer, const Bound *bound, const Var *column)
{
	return equal(bound->column, column) ||
		   (list_member(writer->equated, bound->column) &&
			list_member(writer->equated, column));
}

bool
ms_may_be_read_forwards(const Writer *writer, const Fragment *key)
{
	if (key->column == NULL)
		return false;
	foreach_ptr(Bound, lower, writer->bounds)
	{
		if (!bounds_column(writer, lower, key->var))
			continue;
		if (lower->comparison == CMP_EQ)
			return true;
		foreach_ptr(Bound, upper, writer->bounds)
		{
			if (lower->comparison == CMP_GE && upper->comparison == CMP_LE &&
				strcmp(lower->literal, upper->literal) == 0 &&
				bounds_column(writer, upper, key->var))
				return true;
		}
	}
	return false;
}
