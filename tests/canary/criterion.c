/* A planted fault in a Criterion test, with the same support as the real ones. */
#include "../support/support.h"
#include "plant.h"

SUITE(planted);

Test(planted, fault)
{
	CHECK_OK(plant_fault());
}
