/*
 * layout.h
 *		Which column of a physical table's row images is which.
 */
#ifndef MS_CAPTURE_LAYOUT_H
#define MS_CAPTURE_LAYOUT_H

#include "fdw/capture/binlog.h"
#include "fdw/capture/capture.h"
#include "fdw/convert.h"

/* A column that is wanted, or is part of the primary key. */
typedef struct LayoutColumn
{
	int position;	   /* in an image */
	AttrNumber attnum; /* invalid if the logical table lacks it */
	bool wanted;
	bool in_key;
	bool is_virtual;
	bool readable;
	StoredType stored;
	ColumnType type;
	OutputForm form;
	List *labels; /* of an ENUM or SET */
} LayoutColumn;

typedef struct Layout
{
	MemoryContext memory;
	int width; /* images may have hidden columns after so many */
	List *columns;
	List *key; /* attnums; NIL unless they tell all rows apart in PostgreSQL too */
} Layout;

/* For each table that has none.  Raises if a table's changes cannot be followed. */
extern void ms_read_layouts(Capture *capture);
extern void ms_forget_layout(CapturedTable *table);

extern bool ms_layout_fits(const Layout *layout, const StoredColumn *columns,
						   int ncolumns);

/* Returns false if the cell is absent, or of a kind that only a scan can read. */
extern bool ms_read_cell(Capture *capture, const CapturedTable *table,
						 const LayoutColumn *column, const StoredColumn *stored,
						 const Cell *cell, Datum *value, bool *isnull);

#endif
