/* A planted fault in a program like the stress program. */
#include "plant.h"

int main(void)
{
	return plant_fault();
}
