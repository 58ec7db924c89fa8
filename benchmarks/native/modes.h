// The ways to time a case.
#ifndef DFCCL_BENCHMARKS_MODES_H
#define DFCCL_BENCHMARKS_MODES_H

#include "case.h"
#include "rank.h"

void TimeBackToBack(Rank &rank, const Case &c);

// Each call is waited for before the next.
void TimePolled(Rank &rank, const Case &c);

// Lone calls, from the last rank's arrival: with the others already waiting, and with all at once.
void TimeLate(Rank &rank, const Case &c);

// ResNet-50's gradients, one by one and together. The case's size must be their total.
void TimeGradients(Rank &rank, const Case &c);

#endif  // DFCCL_BENCHMARKS_MODES_H
