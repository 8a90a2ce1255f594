import { Circuit, type Owner, type Pass, type Rules, type State } from "./Circuit.ts"
import { type LastCall, Outage } from "./Outage.ts"
import { Recovery, type Tip } from "./Recovery.ts"

/** Which calls a circuit is for. The whole dependency's has neither. */
export interface Label {
  readonly key?: string
  readonly partition?: string
}

/** What the circuits of one breaker share. */
export interface Tree {
  /** Only the circuits at the tips open by themselves. */
  readonly perKey: boolean
  readonly now: () => number
  changed(branch: Branch, from: State, to: State, manual: boolean): void
}

/** One call's way through one branch. */
export interface Passage {
  readonly branch: Branch
  readonly pass: Pass
  /** Set if this picked the call to test the branch's circuit. */
  readonly recovery: Recovery | undefined
}

/** What only a branch with children needs. Most branches are keys, which have none. */
class Children {
  // Not a Map, which slows in step with its size when one key is added and deleted over and over.
  readonly named: Record<string, Branch | undefined> = Object.create(null)
  unnamed: Branch | undefined = undefined
  readonly outage: Outage = new Outage()
  /** The branches of keys anywhere below, named or not. */
  tips = 0
  recovery: Recovery | undefined = undefined
}

/**
 * A circuit in a breaker's tree: the dependency's, then one for each partition, then one for each key in it. Calls that
 * name no partition or no key have an unnamed branch, which leaves the opening to its parent while it is the only one.
 */
export class Branch implements Owner, Tip {
  readonly circuit: Circuit
  readonly parent: Branch | undefined
  readonly name: string | undefined
  /** Links in the order of use. */
  previous: Branch | undefined = undefined
  next: Branch | undefined = undefined
  usedAt = 0
  private readonly tree: Tree
  private below: Children | undefined = undefined
  private running = 0
  private refusals = 0
  private isFailing = false
  private lastCall: LastCall = undefined
  private isDetached = false

  constructor(tree: Tree, rules: Rules, parent?: Branch, name?: string) {
    this.tree = tree
    this.circuit = new Circuit(rules, this)
    this.parent = parent
    this.name = name
  }

  get label(): Label {
    if (this.parent === undefined || this.name === undefined) return this.parent?.label ?? {}
    return this.isTip ? { key: this.name, ...this.parent.label } : { partition: this.name }
  }

  get refused(): number {
    return this.refusals
  }

  get isBusy(): boolean {
    return this.running > 0
  }

  get isHealthy(): boolean {
    return this.lastCall === "good" && !this.isFailing
  }

  /** Nothing is known about it, and no call will tell. */
  get isBlank(): boolean {
    return this.running === 0 && this.lastCall === undefined && !this.below?.outage.parts
  }

  child(name: string | undefined): Branch | undefined {
    return name === undefined ? this.below?.unnamed : this.below?.named[name]
  }

  addChild(name: string | undefined, rules: Rules): Branch {
    const child = new Branch(this.tree, rules, this, name)
    const below = this.below ??= new Children()
    if (name === undefined) below.unnamed = child
    else below.named[name] = child
    below.outage.count(1, 0)
    if (child.isTip) this.countTips(1)
    return child
  }

  /** Takes it out of the tree. Returns false if it was out already. */
  detach(): boolean {
    if (this.isDetached) return false
    this.isDetached = true
    const parent = this.parent!
    const below = parent.below!
    if (this.name === undefined) below.unnamed = undefined
    else delete below.named[this.name]
    below.outage.count(-1, -Number(this.isFailing))
    if (this.isTip) parent.countTips(-1)
    if (below.outage.parts === 0) below.outage.endStreak()
    // Calls with no key would otherwise be blamed for the failures of the keys that have gone.
    if (this.name !== undefined && this.lastCall !== undefined && !parent.hasNamedChild) parent.forgetCalls()
    return true
  }

  /** Empties its window, and those above it that count the same calls. */
  forgetCalls(): void {
    this.circuit.forgetCalls()
    if (this.parent?.below!.outage.parts === 1) this.parent.forgetCalls()
  }

  countRefusal(): void {
    this.refusals++
  }

  /** Lets in a call whose path ends at `tip`, or not. */
  admit(tip: Branch, now: number): Passage | undefined {
    const { circuit } = this
    circuit.advance(now)
    const recovery = tip !== this && this.isShared ? this.below!.recovery : undefined
    const pass = recovery === undefined ? circuit.admit(now) : recovery.admit(tip, now)
    return pass && { branch: this, pass, recovery }
  }

  /** Gives back a passage that was not used, or whose call says nothing about the dependency. */
  giveBack({ pass, recovery }: Passage, tip: Branch): void {
    this.circuit.ignore(pass)
    recovery?.ignore(tip)
  }

  /** A call that the whole path has admitted starts. Returns its number among the calls of the parent. */
  start(): number {
    this.running++
    return this.parent?.below!.outage.start() ?? 0
  }

  ignore(passage: Passage, tip: Branch): void {
    this.running--
    this.parent?.below!.outage.ignore()
    this.giveBack(passage, tip)
  }

  /** Record a call at the tip first, since each parent goes by what its children know. */
  record({ pass, recovery }: Passage, tip: Branch, call: number, failed: boolean, slow: boolean): void {
    const { circuit, tree } = this
    const isBad = failed || slow
    this.running--
    if (recovery === undefined) circuit.record(pass, failed, slow, tree.now)
    else if (recovery === this.below!.recovery) this.recordTest(recovery, pass, tip, isBad)
    if (this.parent === undefined || this.isDetached) return
    const { outage } = this.parent.below!
    outage.record(call, isBad, this.lastCall)
    this.lastCall = isBad ? "bad" : "good"
    const isFailing = circuit.state !== "Closed" || (circuit.looksBad && this.isSickThroughout)
    outage.count(0, Number(isFailing) - Number(this.isFailing))
    this.isFailing = isFailing
  }

  mayOpen(): boolean {
    if (this.tree.perKey) return this.isTip
    return (this.name !== undefined || this.parent?.below!.outage.parts !== 1) && this.isSickThroughout
  }

  changed(from: State, to: State, manual: boolean): void {
    if (to === "Closed") this.refusals = 0
    if (!this.isTip) {
      const below = this.below ??= new Children()
      const isTested = to === "Open" || to === "HalfOpen"
      below.recovery = isTested ? new Recovery(this.circuit, to === "Open" && this.isPartlySick) : undefined
    }
    if (!this.isDetached) this.tree.changed(this, from, to, manual)
  }

  private recordTest(recovery: Recovery, pass: Pass, tip: Branch, isBad: boolean): void {
    const { circuit } = this
    circuit.ignore(pass)
    if (!isBad && !recovery.expectsSuccesses) circuit.moveTo("Closed")
    else if (circuit.state === "HalfOpen" && recovery.recordBadProbe(tip, this.below!.tips)) {
      circuit.open(this.tree.now())
    }
  }

  private countTips(change: number): void {
    this.below!.tips += change
    this.parent?.countTips(change)
  }

  private get isTip(): boolean {
    return this.parent?.parent !== undefined
  }

  private get hasNamedChild(): boolean {
    return this.below !== undefined && this.below.outage.parts > Number(this.below.unnamed !== undefined)
  }

  private get isShared(): boolean {
    return this.hasNamedChild || this.below?.unnamed?.isShared === true
  }

  private get isPartlySick(): boolean {
    const { outage, unnamed } = this.below ?? {}
    return outage?.parts === 1 ? unnamed?.isPartlySick === true : outage?.isPartial === true
  }

  /** Whether its bad calls say something about all of it, and not only about some of its children. */
  private get isSickThroughout(): boolean {
    const { below } = this
    if (below === undefined || below.outage.parts === 0) return true
    return below.outage.parts === 1 ? below.unnamed?.isSickThroughout === true : below.outage.isWidespread
  }
}
