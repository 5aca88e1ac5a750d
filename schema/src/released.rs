//! The paths and names of public items that an earlier release had, kept for code written against it.

use crate::workflow::{Child, ParamError, Workflow};

// temporary
impl Child {
    #[deprecated(note = "use `Workflow::param_errors`")]
    pub fn param_faults(&self, workflow: &Workflow) -> Vec<ParamError> {
        workflow.param_errors(self)
    }
}
