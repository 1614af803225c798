/*
 * convert.h
 *		Turns the text of a MySQL value into a Datum.
 */
#ifndef MS_CONVERT_H
#define MS_CONVERT_H

#include "datatype/timestamp.h"
#include "fmgr.h"

#include "fdw/table.h"

/*
 * Times that MySQL computes travel as ticks, microseconds since Julian day 0,
 * which unlike DATETIME cover every year that PostgreSQL does.  So do the
 * differences between them.
 */
#define TICKS_AT_POSTGRES_EPOCH ((int64) POSTGRES_EPOCH_JDATE * USECS_PER_DAY)
#define TICKS_AT_UNIX_EPOCH ((int64) UNIX_EPOCH_JDATE * USECS_PER_DAY)

/* How one statement delivers one of its columns. */
typedef struct OutputForm
{
	const ColumnType *source; /* NULL for a computed value */
	const char *column_name;  /* likewise */
	int scale;				  /* of a computed numeric in PostgreSQL */
	bool bare;				  /* the header describes the column itself */
	bool outer_joined;		  /* NULL need not be the column's own value */
	bool ticks;
	bool zero_dates_raise;
} OutputForm;

typedef struct Field Field;

/* Reads values of one PostgreSQL type. */
typedef struct Reader
{
	Datum (*read)(Field *field);
	Oid declared_type;
	int32 declared_typmod;
	Oid type; /* with domains resolved */
	int32 typmod;
	FmgrInfo input; /* looked up when first needed */
	Oid input_param;
	void *domain_state;
	MemoryContext memory;
} Reader;

extern void ms_reader_init(Reader *reader, Oid type, int32 typmod);

/* Reads a column of the current row, into the current memory context. */
extern Datum ms_read_value(Reader *reader, const OutputForm *form,
						   const RemoteResult *result, int column, bool *isnull);

/* MySQL's ROUND() of a double, by which a DOUBLE(m,d) is read. */
extern double ms_round_double(double number, int scale);

#endif
