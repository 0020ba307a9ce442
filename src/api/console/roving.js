// Makes a long list one stop for Tab, in which the arrow keys, Home and End move.

/**
 * @param {HTMLElement} list
 * @param {string} selector its controls
 * @returns {() => void} to call when the controls have changed
 */
export function rove(list, selector) {
  const controls = () =>
    /** @type {HTMLElement[]} */ ([...list.querySelectorAll(selector)]).filter(
      (control) => !control.closest('tr[hidden]'),
    )
  /** @param {Element | null} stop */
  const stopAt = (stop) => controls().forEach((control) => (control.tabIndex = control === stop ? 0 : -1))

  list.addEventListener('focusin', () => document.activeElement?.matches(selector) && stopAt(document.activeElement))
  list.addEventListener('keydown', (event) => {
    const all = controls()
    const at = all.findIndex((control) => control === event.target)
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: all.length - 1 }[event.key]
    if (at < 0 || to === undefined) return
    event.preventDefault()
    all[to]?.focus()
  })
  return () => stopAt(list.querySelector('[aria-current]') ?? controls()[0])
}
