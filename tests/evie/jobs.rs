//! What everyday jobs cost.

use crate::support::jobs;

#[test]
fn each_takes_no_approval_and_two_model_calls_or_three_with_a_deferred_tool() {
    for cost in jobs::costs() {
        assert_eq!((cost.model_calls, cost.approvals), (2 + usize::from(cost.needs_deferred_tool), 0), "{}", cost.job);
    }
}
