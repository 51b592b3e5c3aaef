#pragma once

#include "child.hpp"

namespace supd::process {

// Before the clone. Fails if supd cannot give the capabilities that the launch asks for.
Result<> plan_confinement(ChildPlan& plan);

// The child's steps, in their order. They use no libcap, since that allocates and sets errno. Each does
// nothing unless the launch asks for it.
bool forbid_new_privileges(ChildPlan& plan);
bool restrict_writing(ChildPlan& plan);
bool limit_capabilities(ChildPlan& plan);  // before a change of user
bool set_capabilities(ChildPlan& plan);    // after it

}  // namespace supd::process
