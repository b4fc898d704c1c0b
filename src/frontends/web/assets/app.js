// On every page: buttons that ask first, and clearing away drafts.

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) return event.preventDefault();
  // Drafts and unsent messages do not stay on a device that is signed out.
  if (event.target instanceof HTMLElement && "forget" in event.target.dataset) localStorage.clear();
});

if (location.hash === "#saved") {
  localStorage.removeItem(sessionStorage.getItem("saving") ?? "");
  sessionStorage.removeItem("saving");
  history.replaceState(null, "", location.pathname + location.search);
}
