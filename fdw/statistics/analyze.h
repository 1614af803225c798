/*
 * analyze.h
 *		ANALYZE of a logical table.
 */
#ifndef MS_ANALYZE_H
#define MS_ANALYZE_H

#include "foreign/fdwapi.h"

extern bool ms_analyze_table(Relation relation, AcquireSampleRowsFunc *acquire,
							 BlockNumber *pages);

#endif
