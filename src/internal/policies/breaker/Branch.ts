import { Circuit, type Owner, type Pass, type Rules, type State } from "./Circuit.ts"
import { Outage } from "./Outage.ts"

/** Which calls a circuit is for. The whole dependency's has neither. */
export interface Label {
  readonly key?: string
  readonly partition?: string
}

/** What the circuits of one breaker share. */
export interface Tree {
  /** Only the circuits at the tips open by themselves. */
  readonly perKey: boolean
  changed(branch: Branch, from: State, to: State, manual: boolean): void
}

/**
 * A circuit in a breaker's tree: the dependency's, then one for each partition, then one for each key in it. Calls that
 * name no partition or no key have an unnamed branch, which leaves the opening to its parent while it is the only one.
 */
export class Branch implements Owner {
  readonly circuit: Circuit
  readonly parent: Branch | undefined
  readonly name: string | undefined
  /** Links in the order of use. */
  previous: Branch | undefined = undefined
  next: Branch | undefined = undefined
  private readonly tree: Tree
  private below: {
    readonly named: Record<string, Branch | undefined>
    unnamed: Branch | undefined
    readonly outage: Outage
  } | undefined = undefined
  private usedAt = 0
  private running = 0
  private refusals = 0
  private isFailing = false
  private lastWasBad = false
  private isDetached = false

  constructor(tree: Tree, rules: Rules, parent?: Branch, name?: string) {
    this.tree = tree
    this.circuit = new Circuit(rules, this)
    this.parent = parent
    this.name = name
  }

  get label(): Label {
    if (this.parent === undefined || this.name === undefined) return this.parent?.label ?? {}
    return this.parent.parent === undefined ? { partition: this.name } : { key: this.name, ...this.parent.label }
  }

  get refused(): number {
    return this.refusals
  }

  /** Nothing is known about it, and no call will tell. */
  get isBlank(): boolean {
    return this.running === 0 && this.circuit.state === "Closed" && this.circuit.counts.calls === 0 &&
      !this.below?.outage.parts
  }

  child(name: string | undefined): Branch | undefined {
    return name === undefined ? this.below?.unnamed : this.below?.named[name]
  }

  addChild(name: string | undefined, rules: Rules): Branch {
    const child = new Branch(this.tree, rules, this, name)
    // Not a Map, which slows in step with its size when one key is added and deleted over and over.
    const below = this.below ??= { named: Object.create(null), unnamed: undefined, outage: new Outage() }
    if (name === undefined) below.unnamed = child
    else below.named[name] = child
    below.outage.count(1, 0)
    return child
  }

  /** Takes it out of the tree. Returns false if it was out already. */
  detach(): boolean {
    if (this.isDetached) return false
    this.isDetached = true
    const below = this.parent!.below!
    if (this.name === undefined) below.unnamed = undefined
    else delete below.named[this.name]
    below.outage.count(-1, -Number(this.isFailing))
    return true
  }

  touch(now: number): void {
    this.usedAt = now
  }

  isIdleSince(time: number): boolean {
    return this.usedAt <= time
  }

  get isBusy(): boolean {
    return this.running > 0
  }

  countRefusal(): void {
    this.refusals++
  }

  /** A call that the whole path has admitted starts. Returns its number among the calls of the parent. */
  start(): number {
    this.running++
    return this.parent?.below!.outage.nextCall() ?? 0
  }

  ignore(pass: Pass): void {
    this.running--
    this.circuit.ignore(pass)
  }

  /** Record a call at the tip first, since each parent goes by what its children know. */
  record(pass: Pass, call: number, failed: boolean, slow: boolean, now: () => number): void {
    this.running--
    this.circuit.record(pass, failed, slow, now)
    if (this.parent === undefined || this.isDetached) return
    const { outage } = this.parent.below!
    if (failed || slow) outage.recordBad(call, !this.lastWasBad)
    else outage.recordGood()
    this.lastWasBad = failed || slow
    const isFailing = this.circuit.state !== "Closed" || (this.circuit.looksBad && this.isSickThroughout)
    outage.count(0, Number(isFailing) - Number(this.isFailing))
    this.isFailing = isFailing
  }

  mayOpen(): boolean {
    if (this.tree.perKey) return this.parent?.parent !== undefined
    return (this.name !== undefined || this.parent?.below!.outage.parts !== 1) && this.isSickThroughout
  }

  changed(from: State, to: State, manual: boolean): void {
    if (to === "Closed") this.refusals = 0
    if (!this.isDetached) this.tree.changed(this, from, to, manual)
  }

  /** Whether its bad calls say something about all of it, and not only about some of its children. */
  private get isSickThroughout(): boolean {
    const { below } = this
    if (below === undefined || below.outage.parts === 0) return true
    return below.outage.parts === 1 ? below.unnamed?.isSickThroughout === true : below.outage.isWidespread
  }
}
