/** The time that work has spent waiting for admission, which says nothing about the speed of its dependency. */
export class Stopwatch {
  private waits = 0
  private pausedAt = 0
  private paused = 0

  get isPaused(): boolean {
    return this.waits > 0
  }

  pause(now: number): void {
    if (this.waits++ === 0) this.pausedAt = now
  }

  resume(now: number): void {
    if (--this.waits === 0) this.paused += now - this.pausedAt
  }

  /** The time from `since` to `now` in which it was not paused. */
  read(since: number, now: number): number {
    return (this.waits > 0 ? this.pausedAt : now) - since - this.paused
  }
}
