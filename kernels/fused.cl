/* A launch that runs each of its stages once; see crew.h. */
#include "crew.h"
$members

FUSED_KERNEL void run_stages(global Roster *roster $arguments)
{
    local $memory memory;
    local Crew own_crew;
    local Crew *crew = &own_crew;
    if (join_crew(crew, roster)) {
        $stages
    }
    leave_crew(crew, roster);
}
