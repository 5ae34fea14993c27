/* See meeting.h. */
#include "scenes/meeting.h"

#include "machine/machine.h"

static unsigned invited, arrived, departed;

void call_meeting(unsigned attendees)
{
	invited += attendees;
}

int attend(void *arg)
{
	machine_count(&arrived);
	machine_await(&arrived, invited);
	machine_count(&departed);
	return 0;
}

void await_meeting(void)
{
	machine_await(&departed, invited);
}
